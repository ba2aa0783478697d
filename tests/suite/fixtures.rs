//! Stores that released versions wrote open whole, and their runs go on.

use crate::protocol::completed;
use crate::startup::path;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use turnkeep::proto::AssistantSession;
use turnkeep::*;
use turnkeep_tests::{Postgres, Puppet, binary, open_store, output, session, tool};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

/// A clock that goes on from the moment at which the fixture was written.
struct Back(SystemHost, Duration);

impl Clock for Back {
    fn now(&self) -> Time {
        self.0.now().before(self.1)
    }
}

impl Host for Back {
    fn random(&self) -> u64 {
        self.0.random()
    }

    fn spawn(&self, task: futures_util::future::BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }
}

async fn check(store: &str, expected: &str) {
    let expected = std::fs::read(format!("{FIXTURES}/{expected}")).unwrap();
    let expected: std::collections::BTreeMap<String, AssistantSession> =
        serde_json::from_slice(&expected).unwrap();
    let written =
        Time::from_millis(expected["parked"].update_time.unwrap().seconds as u64 * 1000 + 2000);
    let host = Arc::new(Back(SystemHost::current(), SystemHost::current().now().since(written)));
    let (puppet, me) = (Puppet::default(), Caller::local());
    let engine = Engine::builder_shared(open_store(store).await.unwrap(), puppet.clone())
        .host(host)
        .start()
        .await
        .unwrap();
    for session in expected.values() {
        let found = engine.get_session(&me, &session.name).await.unwrap();
        assert_eq!(
            AssistantSession { active_turn: session.active_turn.clone(), ..found },
            *session
        );
    }
    let turn = async |request: ChatRequest| engine.chat(&me, request).await.unwrap().view().await;
    let artifact =
        engine.artifact(&me, &session("history"), &expected["history"].artifacts[0].id).await;
    assert_eq!(artifact.unwrap().content, "\0 한 🙂");
    let reused = Chat {
        idempotency_key: Some("key".into()),
        ..ChatRequest::message(session("history"), "other").into()
    };
    assert_eq!(engine.chat(&me, reused).await.unwrap_err().code, Code::Aborted);
    completed(
        &turn(ChatRequest::message(session("history"), "recall")).await,
        r#"2 turns, notes ["n"]"#,
    );

    let paused =
        turn(ChatRequest::attach(session("card")).with(ClientCapability::ConfirmationCards)).await;
    completed(
        &turn(ChatRequest::answer(
            session("card"),
            &paused.cards().next().unwrap().confirmation_id,
            true,
        ))
        .await,
        "[pay done]",
    );
    puppet.open("g");
    completed(&turn(ChatRequest::attach(session("parked"))).await, "[e done]a<last>");
    assert_eq!(puppet.ledger(), ["pay", "last"]);
}

#[tokio::test]
async fn an_embedded_store_of_format_1() {
    let data = TempDir::new().unwrap();
    output(tool("tar").args(["-xzf", &format!("{FIXTURES}/embedded-1.tar.gz"), "-C", path(&data)]))
        .await;
    check(path(&data), "embedded-1.json").await;
}

#[tokio::test]
async fn an_export_of_format_1_and_no_damaged_copy_of_it() {
    let (data, file) = (TempDir::new().unwrap(), format!("{FIXTURES}/export-1"));
    let (whole, damaged, store) = (
        std::fs::read(&file).unwrap(),
        data.path().join("damaged"),
        format!("{}/store", path(&data)),
    );
    for bytes in [
        &whole[..whole.len() - 1],
        &[&whole[..whole.len() - 1], &[!whole[whole.len() - 1]]].concat(),
        b"{}",
    ] {
        std::fs::write(&damaged, bytes).unwrap();
        let import = binary("turnkeep")
            .args(["import", "--data", &store])
            .arg(&damaged)
            .output()
            .await
            .unwrap();
        assert!(!import.status.success() && !std::fs::exists(&store).unwrap());
    }
    output(binary("turnkeep").args(["import", "--data", &store, &file])).await;
    check(&store, "embedded-1.json").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn a_postgresql_store_of_format_1() {
    let database = Postgres::start(&[]).await;
    output(tool("pg_restore").args([
        "--no-owner",
        "-d",
        &database.url(),
        &format!("{FIXTURES}/postgres-1.dump"),
    ]))
    .await;
    check(&database.url(), "postgres-1.json").await;
}
