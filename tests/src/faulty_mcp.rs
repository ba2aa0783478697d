//! An MCP server whose tools fail in chosen ways.

use serde_json::{Value, json};

/// What the server does about a message.
pub enum Reaction {
    Reply(Value),
    Nothing,
    Hang,
    Die,
}

/// Calls to tools are written to the file `ledger`, if a call names one.
pub fn react(message: &Value) -> Reaction {
    let (parameters, id) = (&message["params"], &message["id"]);
    let reply = |result| Reaction::Reply(json!({"jsonrpc": "2.0", "id": id, "result": result}));
    let text = |text: String, failed| {
        reply(json!({"content": [{"type": "text", "text": text}], "isError": failed}))
    };
    let tool = |name: &str| {
        let read_only = ["echo", "environment"].contains(&name);
        json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": read_only}})
    };
    let name = parameters["name"].as_str().unwrap_or_default();
    if let Some(ledger) = parameters["arguments"]["ledger"].as_str() {
        std::fs::write(ledger, std::fs::read_to_string(ledger).unwrap() + name + "\n").unwrap();
    }
    match (message["method"].as_str().unwrap_or_default(), name) {
        _ if id.is_null() => Reaction::Nothing,
        ("initialize", _) => {
            let about = json!({"name": "faulty", "version": "1"});
            reply(
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}),
            )
        }
        ("tools/list", _) => reply(
            json!({"tools": (["echo", "environment", "write", "fail", "hang", "die"].map(tool))}),
        ),
        ("tools/call", "echo") => {
            text(parameters["arguments"]["text"].as_str().unwrap_or_default().into(), false)
        }
        ("tools/call", "environment") => {
            text(json!(Vec::from_iter(std::env::vars().map(|it| it.0))).to_string(), false)
        }
        ("tools/call", "write") => text("written".into(), false),
        ("tools/call", "fail") => text("out of paper".into(), true),
        ("tools/call", "hang") => Reaction::Hang,
        ("tools/call", "die") => Reaction::Die,
        _ => Reaction::Reply(
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no such method"}}),
        ),
    }
}
