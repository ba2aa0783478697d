"""Drives a server with Google's own client, and compares our messages with its discovery document.

Usage: drive.py URL DESCRIPTORS
"""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import googleapiclient
from google.auth.credentials import AnonymousCredentials
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from googleapiclient.discovery import build_from_document
from googleapiclient.errors import HttpError

APP = "projects/p/locations/l/apps/a"
DOCUMENT = json.loads(
    (
        Path(googleapiclient.__file__).parent
        / "discovery_cache/documents/ces.v1beta.json"
    ).read_text()
)
SCHEMAS = DOCUMENT["schemas"]
SCALARS = {
    FieldDescriptor.TYPE_STRING: ("string", None),
    FieldDescriptor.TYPE_BOOL: ("boolean", None),
    FieldDescriptor.TYPE_INT32: ("integer", "int32"),
    FieldDescriptor.TYPE_INT64: ("string", "int64"),
}
WELL_KNOWN = {
    "google.protobuf.Timestamp": ("string", "google-datetime"),
    "google.protobuf.Struct": ("object", None),
    "google.protobuf.Any": ("object", None),
}
# The method's path carries these, so the document leaves them out of the body.
IN_PATH = {"name", "parent"}


def compare(message, schema_name, seen):
    """Both sides have the same fields, with the same types."""
    if schema_name in seen:
        return
    seen.add(schema_name)
    theirs = SCHEMAS[schema_name].get("properties", {})
    ours = {field.json_name: field for field in message.fields}
    assert set(ours) - IN_PATH == set(theirs) - IN_PATH, (
        schema_name,
        set(ours) ^ set(theirs),
    )
    for name, described in theirs.items():
        field, where = ours[name], f"{schema_name}.{name}"
        assert field.is_repeated == (described.get("type") == "array"), where
        item = described.get("items", described)
        if field.enum_type:
            assert {value.name for value in field.enum_type.values} == set(
                item["enum"]
            ), where
        elif "$ref" in item:
            compare(field.message_type, item["$ref"], seen)
        else:
            kind = (
                WELL_KNOWN[field.message_type.full_name]
                if field.message_type
                else SCALARS[field.type]
            )
            assert kind == (item["type"], item.get("format")), where


def conform(value, described):
    """What came over the wire is what the document describes."""
    described = SCHEMAS[described["$ref"]] if "$ref" in described else described
    kinds = {
        "string": str,
        "boolean": bool,
        "integer": int,
        "array": list,
        "object": dict,
    }
    assert isinstance(value, kinds[described["type"]]), (value, described)
    assert value in described.get("enum", [value])
    if described["type"] == "array":
        for item in value:
            conform(item, described["items"])
    elif "properties" in described:
        for name, field in value.items():
            conform(field, described["properties"][name])
    return value


def compare_all(descriptors):
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        pool.Add(file)
    seen = set()
    for name in [
        "StreamChatAiAssistantRequest",
        "StreamChatAiAssistantResponse",
        "CancelAssistantTurnRequest",
        "CancelAssistantTurnResponse",
        "CreateAssistantSessionRequest",
        "ListAssistantSessionsResponse",
    ]:
        compare(
            pool.FindMessageTypeByName(f"google.cloud.ces.v1beta.{name}"), name, seen
        )
    compare(
        pool.FindMessageTypeByName("google.longrunning.Operation"), "Operation", seen
    )
    return len(seen)


def drive(url):
    service = build_from_document(
        DOCUMENT,
        credentials=AnonymousCredentials(),
        client_options={"api_endpoint": url},
    )
    locations = service.projects().locations()
    sessions = locations.apps().assistantSessions()

    def chat(**body):
        body["clientCapabilities"] = [
            "CONFIRMATION_CARDS",
            "CLIENT_MANAGED_LRO",
            "PROJECT_SCOPE",
        ]
        events = sessions.streamChatAiAssistant(name=name, body=body).execute()
        assert events[-1]["turnCompleted"]["reason"] == "COMPLETED"
        return [
            conform(event, {"$ref": "StreamChatAiAssistantResponse"})
            for event in events
        ]

    name = sessions.create(parent=APP, body={"assistantSessionId": "google"}).execute()[
        "name"
    ]
    card = chat(message="Show me everything")[-2]["confirmationRequest"]
    approval = {"confirmationId": card["confirmationId"], "confirmed": True}
    operation = chat(confirmationResponse=approval)[-2]["toolResponse"]["response"][
        "operation"
    ]
    conform(locations.operations().get(name=operation).execute(), {"$ref": "Operation"})
    chat(operationCompletedEvent={"operationName": operation})
    assert conform(
        locations.operations().get(name=operation).execute(), {"$ref": "Operation"}
    )["done"]
    assert "resumeSnapshot" in chat(resumeFromSequenceNumber="0")[0]

    session = conform(sessions.get(name=name).execute(), {"$ref": "AssistantSession"})
    assert len(session["messages"]) == 4 and len(session["artifacts"]) == 1
    # Google's client reads a stream to its end, so this one is opened and left.
    story = sessions.streamChatAiAssistant(
        name=f"{APP}/assistantSessions/busy",
        body={"message": "a story, and an operation"},
    )
    urlopen(Request(story.uri, story.body.encode(), story.headers)).close()
    page = sessions.list(parent=APP, pageSize=5, filter="state = PROCESSING").execute()
    (busy,) = conform(page, {"$ref": "ListAssistantSessionsResponse"})[
        "assistantSessions"
    ]
    assert sessions.cancelAssistantTurn(name=busy["name"], body={}).execute() == {
        "cancelled": True
    }
    assert sessions.delete(name=name).execute() == {}
    try:
        sessions.get(name=name).execute()
    except HttpError as error:
        assert error.status_code == 404
    else:
        raise AssertionError("the session is still there")


if __name__ == "__main__":
    drive(sys.argv[1])
    print(f"{compare_all(Path(sys.argv[2]).read_bytes())} messages match")
