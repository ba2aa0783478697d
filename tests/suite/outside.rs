//! Other people's programs against the real binary.

use crate::protocol::completed;
use crate::startup::path;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use turnkeep::{ChatRequest, ClientCapability, Part};
use turnkeep_tests::*;

#[tokio::test]
#[ignore = "needs Google's Python client: use tests/run"]
async fn googles_own_client_drives_every_method_and_every_field_matches_its_document() {
    let (data, descriptors) = (TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    std::fs::write(&descriptors, turnkeep::proto::DESCRIPTORS).unwrap();
    let server = Process::serve(&["--data", path(&data)]).await;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/google/drive.py");
    let printed = output(tool("python").args([script, &server.url]).arg(descriptors.path())).await;
    assert!(printed.contains("messages match"), "{printed}");
}

#[tokio::test]
#[ignore = "needs grpcurl: use tests/run"]
async fn grpcurl_lists_the_services_by_reflection_and_streams_a_turn() {
    let data = TempDir::new().unwrap();
    let server = Process::serve(&["--data", path(&data)]).await;
    let grpcurl = async |data: Value, verb| {
        output(tool("grpcurl").args([
            "-plaintext",
            "-d",
            &data.to_string(),
            &server.address(),
            verb,
        ]))
        .await
    };
    let services = grpcurl(json!({}), "list").await;
    for service in [
        "ces.v1beta.SessionService",
        "ces.v1beta.AssistantService",
        "longrunning.Operations",
        "health.v1.Health",
    ] {
        assert!(services.contains(service), "{services}");
    }
    assert!(grpcurl(json!({}), "grpc.health.v1.Health/Check").await.contains("\"SERVING\""));
    let request = json!({"name": session("s"), "message": "use a tool"});
    let turn =
        grpcurl(request, "google.cloud.ces.v1beta.SessionService/StreamChatAiAssistant").await;
    assert!(
        ["textChunk", "toolResponse", "\"COMPLETED\""].iter().all(|it| turn.contains(it)),
        "{turn}"
    );
}

#[tokio::test]
#[ignore = "needs real MCP servers: use tests/run"]
async fn real_mcp_servers_answer_and_write_a_file_only_once_it_is_approved() {
    let (data, files, config) =
        (TempDir::new().unwrap(), TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    let servers = json!({"mcpServers": {
        "time": {"command": "mcp-server-time", "args": ["--local-timezone", "UTC"]},
        "files": {"command": "mcp-server-filesystem", "args": [files.path()]},
    }});
    std::fs::write(&config, servers.to_string()).unwrap();
    let file = files.path().join("note.txt");
    let write = json!({"path": file, "content": "hello"}).to_string();
    let calls = Script::calls(&[
        ("get_current_time", r#"{"timezone": "Asia/Seoul"}"#),
        ("write_file", &write),
    ]);
    let model = MockModel::playing([calls, Script::answer("done")]).await;
    let config = config.path().to_str().unwrap();
    let server = Process::serve(&model.flags(&data, &["--mcp-config", config])).await;

    let paused = server
        .turn(ChatRequest::message(session("s"), "go").with(ClientCapability::ConfirmationCards))
        .await;
    assert!(paused.parts.iter().any(
        |part| matches!(part, Part::ToolResponse(it) if json!(it).to_string().contains("+09:00"))
    ));
    assert!(!file.exists());
    let approve =
        ChatRequest::answer(session("s"), &paused.cards().next().unwrap().confirmation_id, true);
    completed(&server.turn(approve).await, "done");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "hello");
}

#[tokio::test]
async fn an_artifact_is_published_to_its_folder_and_removed_with_its_session() {
    let data = TempDir::new().unwrap();
    let server = Process::serve(&["--data", path(&data)]).await;
    let view = server.turn(ChatRequest::message(session("s"), "an artifact")).await;
    let (artifact, folder) = (view.artifacts().next().unwrap(), data.path().join("artifacts"));
    assert!(artifact.uri.starts_with("/v1beta/") && !artifact.uri.contains(path(&data)));
    let copy = folder.read_dir().unwrap().next().unwrap().unwrap().path().join(&artifact.id);
    assert_eq!(std::fs::read_to_string(&copy).unwrap(), artifact.content);
    server.delete(&session("s")).await.unwrap();
    assert!(!copy.exists());

    // With a file in the folder's place, storing fails, and the turn goes on.
    _ = std::fs::remove_dir_all(&folder);
    std::fs::write(&folder, "").unwrap();
    let view = server.turn(ChatRequest::message(session("s"), "an artifact")).await;
    assert_eq!(
        (view.artifacts().next().unwrap().state.as_str_name(), &view.failure),
        ("FAILED", &None)
    );
    assert_eq!(server.get(&session("s")).await.unwrap().artifacts, []);
}
