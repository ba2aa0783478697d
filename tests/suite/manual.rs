//! The manual's examples work. Its Rust is run as the doctests of this package.

use crate::protocol::completed;
use crate::startup::path;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use turnkeep::ChatRequest;
use turnkeep_tests::*;

const README: &str = include_str!("../../README.md");

fn example<'a>(page: &'a str, language: &str) -> &'a str {
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[tokio::test]
async fn the_embedding_example_serves_a_turn_and_finishes_its_step_before_it_stops() {
    assert_eq!(example(README, "rust,no_run"), include_str!("../../docs/examples/embed.rs"));
    let (folder, mut command) = (TempDir::new().unwrap(), binary("embed"));
    command.env("PORT", "0").current_dir(&folder).stdout(std::process::Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let url = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await;
    let api = Api::new(&url.unwrap().unwrap(), Wire::Sse);
    completed(&api.turn(ChatRequest::message(session("s"), "a b")).await, "a b (2 words)");

    let mut stream = api.say(&session("s"), &"word ".repeat(20)).await;
    stream.until_text("word").await;
    kill(Pid::from_raw(child.id().unwrap() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(stream.view().await.text().matches("word ").count(), 20);
    assert!(child.wait().await.unwrap().success());
}

#[tokio::test]
#[ignore = "needs curl and an MCP server: use tests/run"]
async fn the_shell_and_config_examples_work() {
    let data = TempDir::new().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(data.path().join(name), text).unwrap();
        format!("{}/{name}", path(&data))
    };
    let config = file("config", example(include_str!("../../docs/operating.md"), "toml"));
    let server =
        Process::serve(&["--data", &format!("{}/1", path(&data)), "--config", &config]).await;
    let turnkeep = binary("turnkeep").as_std().get_program().to_owned();
    for (page, shell, expected) in [
        (README, "-c", "resumeSnapshot"),
        (include_str!("../../docs/api.md"), "-ec", "turnCompleted"),
        (include_str!("../../docs/command-line.md"), "-ec", "demo"),
    ] {
        let script = example(page, "sh")
            .replace("http://127.0.0.1:7430", &server.url)
            .replace("--max-time 1", "--max-time 5");
        let script = format!("turnkeep() {{ \"$BINARY\" \"$@\"; }}\n{script}");
        let mut bash = tool("bash");
        bash.args([shell, &script]).env("BINARY", &turnkeep).env("TURNKEEP_URL", &server.url);
        assert!(output(&mut bash).await.contains(expected), "{script}");
    }

    let model = MockModel::playing([Script::answer("hi")]).await;
    let tools = file("tools", example(include_str!("../../docs/models.md"), "json"));
    let store = format!("{}/2", path(&data));
    let flags =
        ["--data", &store, "--model", "m", "--model-url", &model.url, "--mcp-config", &tools];
    let server = Process::serve(&flags).await;
    Api::new(&server.url, Wire::Sse).turn(ChatRequest::message(session("s"), "hi")).await;
    let offered = model.requests()[0]["tools"].to_string();
    assert!(offered.contains("get_current_time") && !offered.contains("convert_time"));
}
