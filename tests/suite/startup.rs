//! The binary: how it starts, and why it refuses to.

use crate::protocol::abandoned;
use nix::sys::signal::Signal;
use tempfile::TempDir;
use turnkeep::{ChatRequest, Code};
use turnkeep_tests::*;

/// The message of a `turnkeep serve` that must fail.
pub async fn refusal(flags: &[&str]) -> String {
    let mut serve = binary("turnkeep");
    serve.env("TURNKEEP_LISTEN", "127.0.0.1:0").arg("serve").args(flags);
    let output = tokio::time::timeout(PATIENCE, serve.output()).await.expect("it started").unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

pub fn path(folder: &TempDir) -> &str {
    folder.path().to_str().unwrap()
}

#[tokio::test]
async fn the_demo_needs_nothing_and_says_what_it_is() {
    let data = TempDir::new().unwrap();
    let mut server = Process::serve(&["--data", path(&data)]).await;
    for check in ["healthz", "readyz"] {
        Api::send(server.http.get(format!("{}/{check}", server.url))).await.unwrap();
    }
    assert!(server.turn(ChatRequest::message(session("s"), "hi")).await.text().contains("demo"));
    assert!(server.stop(Signal::SIGTERM).await.success());
}

#[tokio::test]
async fn a_mistake_at_start_is_named_and_leaves_nothing_behind() {
    let (data, other) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let server = Process::serve(&["--data", path(&data)]).await;
    let unused = format!("{}/unused", path(&other));
    let under_a_file = format!("{}/FORMAT/data", path(&data));
    for (flags, cause) in [
        (&["--data", path(&data)][..], "locked by another Turnkeep process"),
        (&["--data", &under_a_file], "cannot use the data folder"),
        (&["--data", &unused, "--listen", &server.address()], "Address already in use"),
        (&["--data", &unused, "--listen", "0.0.0.0:0"], "only a loopback address"),
        (&["--data", &unused, "--artifacts", "ftp://x"], "cannot keep artifacts"),
        (&["--data", &unused, "--lease", "soon"], "--lease"),
        (&["--data", &unused, "--lease", "0s"], "the lease must be"),
        (&["--data", &unused, "--model", "gpt-5"], "OPENAI_API_KEY"),
        (&["--data", &unused, "--model", "m", "--model-url", "localhost:1"], "URL must look like"),
    ] {
        let message = refusal(flags).await;
        assert!(message.contains(cause), "{message}");
    }
    assert!(!std::fs::exists(unused).unwrap());
}

#[tokio::test]
async fn a_model_that_cannot_be_reached_fails_the_turn_in_plain_words() {
    // Bound and never listening, so the port is ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (data, url) =
        (TempDir::new().unwrap(), format!("http://{}/v1", socket.local_addr().unwrap()));
    let server =
        Process::serve(&["--data", path(&data), "--model", "m", "--model-url", &url]).await;
    let view = server.turn(ChatRequest::message(session("s"), "hi")).await;
    abandoned(&view, "", Code::Unavailable);
    let message = view.failure.unwrap().message;
    let (reason, error_id) = message.trim_end_matches(')').split_once(" (error id ").unwrap();
    assert_eq!(reason, "The model's server cannot be reached.");
    assert!(server.log().lines().any(|line| line.contains(error_id) && line.contains("refused")));
}
