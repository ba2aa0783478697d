//! The JSON mapping.

use prost::Message;
use serde_json::{json, to_value};
use turnkeep_proto::*;

#[test]
fn output_is_camel_case_with_int64_as_text_and_no_defaults() {
    let end = TurnCompletedEvent { reason: 1, final_sequence_number: 7, ..Default::default() };
    let event = Event { sequence_number: 7, ..Payload::TurnCompleted(end).into() };
    assert_eq!(
        to_value(event).unwrap(),
        json!({"sequenceNumber": "7",
               "turnCompleted": {"reason": "COMPLETED", "finalSequenceNumber": "7"}})
    );
}

#[test]
fn timestamps_end_in_z_with_0_3_6_or_9_digits() {
    for (nanos, fraction) in
        [(0, ""), (100_000_000, ".100"), (123_400_000, ".123400"), (10, ".000000010")]
    {
        let text = to_value(Timestamp { seconds: 60, nanos }).unwrap();
        assert_eq!(text, format!("1970-01-01T00:01:00{fraction}Z"));
    }
}

#[test]
fn timestamps_are_read_with_any_offset_and_before_1970() {
    let read = |text: &str| from_json::<Timestamp>(format!("\"{text}\"").as_bytes()).unwrap();
    assert_eq!(read("1970-01-01T05:31:00+05:30"), Timestamp { seconds: 60, nanos: 0 });
    let early = read("1969-12-31T23:59:59.750Z");
    assert_eq!(early, Timestamp { seconds: -1, nanos: 750_000_000 });
    assert_eq!(to_value(early).unwrap(), "1969-12-31T23:59:59.750Z");
}

#[test]
fn input_may_use_snake_case_numbers_null_and_unknown_capabilities() {
    let request: ChatRequest = from_json(
        br#"{"resume_from_sequence_number": 0, "message": null, "attachedGcsUris": null,
             "clientCapabilities": ["TELEPATHY", 1, 77, "PROJECT_SCOPE"]}"#,
    )
    .unwrap();
    assert_eq!(request.resume_from_sequence_number, Some(0));
    assert_eq!(
        Capabilities::declared(&request.client_capabilities),
        Capabilities { cards: true, operations: false, project_scope: true }
    );
}

#[test]
fn an_unknown_field_is_named() {
    let error = from_json::<ChatRequest>(br#"{"confirmationResponse": {"yes": true}}"#);
    let message = error.unwrap_err().to_string();
    assert!(message.contains("confirmationResponse") && message.contains("`yes`"), "{message}");
}

#[test]
fn null_and_integers_inside_free_form_json_are_kept() {
    let chunk = json!({"payload": {"none": null, "n": 3, "x": 0.5, "list": [null]}});
    let parsed: AssistantChunk = from_json(chunk.to_string().as_bytes()).unwrap();
    assert_eq!(to_value(parsed).unwrap(), chunk);
}

#[test]
fn json_of_any_depth_becomes_a_struct_that_decodes_inside_a_snapshot() {
    let deep = (0..90).fold(json!(1), |inner, _| json!({"a": inner}));
    let args = Struct::from_json(deep);
    assert!(args.is_shallow());
    let call = Payload::ToolCall(ToolCall { args: Some(args), ..Default::default() });
    let snapshot = TurnResumeSnapshot { events: vec![call.into()], ..Default::default() };
    let event = Event::from(Payload::ResumeSnapshot(snapshot));
    assert_eq!(Event::decode(event.encode_to_vec().as_slice()).unwrap(), event);
}
