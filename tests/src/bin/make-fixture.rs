//! Fills an empty store with what a format fixture holds, and prints its sessions as JSON.
//!
//! Usage: `make-fixture FOLDER-OR-URL`. See `tests/fixtures/README.md`.

use serde_json::json;
use turnkeep::{Chat, ChatRequest, ClientCapability};
use turnkeep_tests::{Site, session};

#[tokio::main]
async fn main() {
    let mut site = Site::on(&std::env::args().nth(1).expect("a store")).await;
    let seeds = json!([{"role": "user", "chunks": [{"text": "seed"}]}]);
    site.create("history", serde_json::from_value(seeds).unwrap()).await.unwrap();
    let script = "checkpoint c; thought t; count 300; flaky f; call f; result f; options Q; ui u; payload p; note n; \
                  artifact \0 한 🙂; effect e; suggest s; fail No.";
    site.turn(Chat {
        idempotency_key: Some("key".into()),
        ..ChatRequest::message(session("history"), script).into()
    })
    .await;
    site.turn(
        ChatRequest::message(session("card"), "step s; card pay")
            .with(ClientCapability::ConfirmationCards),
    )
    .await;
    let mut parked = site.say(&session("parked"), "effect e; text a; gate g; step last").await;
    parked.until_text("]a").await;
    let mut sessions = json!({});
    for id in ["history", "card", "parked"] {
        sessions[id] = json!(site.get(&session(id)).await.unwrap());
    }
    site.stop().await;
    println!("{sessions:#}");
}
