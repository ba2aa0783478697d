//! The PostgreSQL store: its contract, its settings, and two real nodes on it.

#[path = "../../crates/store/tests/contract/mod.rs"]
mod contract;

use crate::protocol::{abandoned, completed, refused};
use crate::restarts::facts;
use crate::startup::{path, refusal};
use contract::{Client, append};
use nix::sys::signal::Signal;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tempfile::{NamedTempFile, TempDir};
use tokio::time::timeout;
use turnkeep::proto::active_turn_info::Status;
use turnkeep::{Chat, ChatRequest, ClientCapability, Code};
use turnkeep_store::{Commit, Outcome, PostgresStore};
use turnkeep_tests::postgres::PASSWORD;
use turnkeep_tests::*;

crate::contract!(
    #[ignore = "needs PostgreSQL: use tests/run"]
    store,
    {
        let database = Postgres::start(&[]).await;
        (PostgresStore::connect(&database.url()).await.unwrap(), database)
    }
);

async fn two_nodes(url: &str, flags: &[&str]) -> [Process; 2] {
    let flags = [&["--postgres", url, "--lease", "2s"], flags].concat();
    tokio::join!(Process::serve(&flags), Process::serve(&flags)).into()
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer: use tests/run"]
async fn with_no_hints_at_all_any_node_tails_counts_clients_and_cancels() {
    let database = Postgres::start(&[]).await;
    let (pooler, name, text) = (database.pooler().await, session("s"), "nul \0, 👩‍👩‍👧, שלום \u{202e}");
    let model =
        MockModel::playing([Script::stream().text(text).hang(), Script::stream().hang()]).await;
    let [mut owner, other] =
        two_nodes(&pooler.url(), &["--model", "m", "--model-url", &model.url]).await;
    drop(owner.say(&name, text).await);
    other.until_status(&name, Some(Status::Disconnected)).await;
    let mut remote = other.attach(&name).await;
    remote.until_text(text).await;
    owner.until_status(&name, Some(Status::Running)).await;
    assert!(other.cancel(&name, "").await.unwrap());
    abandoned(&remote.view().await, text, Code::Cancelled);
    eventually("the owner hangs up on the model", async || model.open_connections() == 0).await;
    assert_eq!(owner.history(&name).await[0]["chunks"][0]["text"], text);

    // Cancelled before its first token, a turn is not resumed when its owner dies.
    let _stream = owner.say(&name, "again").await;
    eventually("the model is called", async || model.requests().len() == 2).await;
    assert!(other.cancel(&name, "").await.unwrap());
    owner.stop(Signal::SIGKILL).await;
    eventually("its lease lapses", async || {
        database.sql("SELECT count(*) FROM turnkeep.leases WHERE until > now()").await == "1"
    })
    .await;
    abandoned(&other.attach(&name).await.view().await, "", Code::Cancelled);
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn one_key_on_two_nodes_opens_one_turn_and_a_frozen_owner_repeats_nothing() {
    let (database, ledger, name) =
        (Postgres::start(&[]).await, NamedTempFile::new().unwrap(), session("s"));
    let start = async || {
        Process::start(binary("ledger-node").arg(database.url()).arg(ledger.path()).arg("1500"))
            .await
    };
    let (first, second) = (start().await, start().await);
    for key in 0..10 {
        let chat = Chat {
            idempotency_key: Some(key.to_string()),
            ..ChatRequest::message(session(key / 2), "1").into()
        };
        let (one, other) = tokio::join!(first.turn(chat.clone()), second.turn(chat));
        assert_eq!(one, other);
    }
    let mut stale = first.say(&name, "40").await;
    stale.until_text("2: one two three").await;
    first.signal(Signal::SIGSTOP);
    let mut fresh = second.attach(&name).await;
    fresh.until_text("\n10:").await;
    first.signal(Signal::SIGCONT);
    let view = fresh.view().await;
    assert_eq!(stale.view().await, view);
    let effects = Vec::from_iter(
        facts(&ledger)
            .into_iter()
            .map(|fact| format!("{fact:?}"))
            .filter(|it| it.starts_with("EffectRan")),
    );
    assert!(
        effects.len() >= 49
            && std::collections::BTreeSet::from_iter(&effects).len() == effects.len()
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn while_the_database_is_away_nothing_is_acknowledged_and_then_all_goes_on() {
    let (mut database, name) = (Postgres::start(&[]).await, session("s"));
    let server = Process::serve(&["--postgres", &database.url(), "--lease", "1s"]).await;
    let ready = async || Api::send(server.http.get(format!("{}/readyz", server.url))).await.is_ok();
    server.say(&name, "an artifact").await.until_text("This is").await;
    database.stop(Signal::SIGQUIT);
    eventually("it is not ready", async || !ready().await).await;
    refused(
        server.chat(ChatRequest::message(session("t"), "hi")).await,
        Code::Unavailable,
        "store",
    );
    database.boot(&[]).await;
    eventually("it is ready", ready).await;
    let view = server.attach(&name).await.view().await;
    completed(&view, &view.text());
    let artifact = view.artifacts().next().unwrap();
    let download =
        Api::send(server.http.get(format!("{}{}", server.url, artifact.uri))).await.unwrap();
    assert_eq!(download.text().await.unwrap(), artifact.content);
    eventually("the sealed turn is one row", async || {
        database.sql("SELECT count(*) FROM turnkeep.blocks").await == "1"
    })
    .await;
    assert_eq!(server.attach(&name).await.view().await, view);
    assert!(!server.log().contains(PASSWORD));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn nothing_is_trusted_before_the_synchronous_standby_has_it() {
    let synchronous = ["synchronous_standby_names=standby", "synchronous_commit=off"];
    let primary = Postgres::start(&synchronous).await;
    let mut standby = primary.standby().await;
    let mut client =
        Client::join(Arc::new(PostgresStore::connect(&primary.url()).await.unwrap())).await;
    let row = client.open(1).await;
    standby.stop(Signal::SIGINT);

    // A cancelled wait makes the commit visible, and PostgreSQL reports success.
    let commit =
        Arc::new(Commit { node: contract::NODE, number: 9, writes: vec![append(&row, 1, &["x"])] });
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let cancel = eventually("the commit waits", async || !primary.sql(cancel).await.is_empty());
    assert!(tokio::join!(client.store.commit(commit.clone()), cancel).0.is_err());
    assert_eq!(primary.sql("SELECT count(*) FROM turnkeep.blocks").await, "2");

    let (again, read) = (client.store.commit(commit), client.text(&row, 0));
    tokio::pin!(again, read);
    let either = async {
        tokio::select! { _ = &mut again => {}, _ = &mut read => {} }
    };
    assert!(timeout(Duration::from_secs(1), either).await.is_err());
    standby.boot(&[]).await;
    assert_eq!((again.await.unwrap(), read.await.as_str()), (vec![Outcome::Applied], "0x"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn commands_that_read_refuse_a_database_with_no_store_and_make_none() {
    let (database, folder) = (Postgres::start(&[]).await, TempDir::new().unwrap());
    for command in [&["verify"][..], &["export", "file"], &["bench"]] {
        let mut turnkeep = binary("turnkeep");
        turnkeep.current_dir(&folder).args(command).args(["--postgres", &database.url()]);
        let output = turnkeep.output().await.unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && complaint.contains("holds no store"), "{complaint}");
    }
    assert_eq!(
        database.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'turnkeep'").await,
        "0"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn a_wrong_url_or_a_weak_database_is_refused_plainly_and_without_the_password() {
    let mut database = Postgres::start(&[]).await;
    let url = database.url();
    let check = async |url: String, cause: &str| {
        let message = refusal(&["--postgres", &url]).await;
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    };
    check(url.replace(PASSWORD, "hunter2-wrong"), "password authentication failed").await;
    check(url.replace(PASSWORD, "hunter2@wrong"), "percent-encoded").await;
    check(url.replace("postgres://", "mysql://"), "must look like").await;
    check(format!("{url}x"), "does not exist").await;
    check(format!("{url}?colour=red"), "colour").await;
    check(format!("{url}?schema=a;b"), "schema must be").await;
    check(format!("{url}?sslmode=require"), "TLS").await;

    drop(PostgresStore::connect(&format!("{url}?schema=other")).await.unwrap());
    database.sql("UPDATE other.format SET version = 99").await;
    check(format!("{url}?schema=other"), "newer Turnkeep").await;
    database.stop(Signal::SIGINT);
    check(url.clone(), "refused").await;
    database.boot(&["fsync=off"]).await;
    check(url, "fsync=off").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and OpenSSL: use tests/run"]
async fn tls_checks_as_much_as_sslmode_asks() {
    let mut database = Postgres::start(&[]).await;
    for name in ["server", "other"] {
        output(&mut certificate(database.command("openssl").into(), name)).await;
    }
    database.stop(Signal::SIGINT);
    database.boot(&["ssl=on", "ssl_cert_file=../server.crt", "ssl_key_file=../server.key"]).await;
    for (host, mode, roots, connects) in [
        ("127.0.0.1", "require", None, true),
        ("localhost", "verify-full", Some("server"), true),
        ("localhost", "verify-full", Some("other"), false),
        ("localhost", "verify-full", None, false),
        ("127.0.0.1", "verify-full", Some("server"), false),
        ("127.0.0.1", "verify-ca", Some("server"), true),
        ("127.0.0.1", "verify-ca", Some("other"), false),
    ] {
        let roots = roots
            .map(|name| format!("&sslrootcert={}/{name}.crt", path(&database.folder)))
            .unwrap_or_default();
        let url = format!("{}?sslmode={mode}{roots}", database.url().replace("127.0.0.1", host));
        assert_eq!(PostgresStore::connect(&url).await.is_ok(), connects, "{url}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: use tests/run"]
async fn an_export_imported_into_postgresql_answers_every_read_alike() {
    let (data, files, database) =
        (TempDir::new().unwrap(), TempDir::new().unwrap(), Postgres::start(&[]).await);
    let (file, url) = (format!("{}/export", path(&files)), database.url());
    let mut site = Site::on(path(&data)).await;
    let keyed = Chat {
        idempotency_key: Some("key".into()),
        ..ChatRequest::message(session("a"), "effect e; note n; artifact \0 한").into()
    };
    let artifact = site.turn(keyed.clone()).await.artifacts().next().unwrap().clone();
    site.turn(ChatRequest::message(session("a"), "checkpoint c; flaky f; fail No.")).await;
    site.create(
        "b",
        serde_json::from_value(json!([{"role": "user", "chunks": [{"text": "seed"}]}])).unwrap(),
    )
    .await
    .unwrap();
    let paused = site
        .turn(
            ChatRequest::message(session("b"), "step s; card pay")
                .with(ClientCapability::ConfirmationCards),
        )
        .await;
    site.create("empty", Vec::new()).await.unwrap();
    let reads = async |site: &Site| {
        let sessions = [
            site.get(&session("a")).await,
            site.get(&session("b")).await,
            site.get(&session("empty")).await,
        ];
        let download = Api::send(site.http.get(format!("{}{}", site.url, artifact.uri)))
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        (sessions, site.list(0, "", "state = IDLE").await, site.turn(keyed.clone()).await, download)
    };
    let before = reads(&site).await;
    let export = || binary("turnkeep").args(["export", "--data", path(&data), &file]).output();
    assert!(String::from_utf8(export().await.unwrap().stderr).unwrap().contains("locked"));
    site.stop().await;
    eventually("the export runs", async || export().await.unwrap().status.success()).await;
    for said in ["3 sessions added", "3 were there already"] {
        assert!(
            output(binary("turnkeep").args(["import", "--postgres", &url, &file]))
                .await
                .contains(said)
        );
    }

    let site = Site::on(&url).await;
    assert_eq!(reads(&site).await, before);
    completed(
        &site.turn(ChatRequest::message(session("a"), "recall")).await,
        r#"2 turns, notes ["n"]"#,
    );
    completed(
        &site
            .turn(ChatRequest::answer(
                session("b"),
                &paused.cards().next().unwrap().confirmation_id,
                true,
            ))
            .await,
        "[pay done]",
    );
    assert_eq!(site.puppet.ledger(), ["pay"]);
}
