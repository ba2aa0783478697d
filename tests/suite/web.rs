//! The tests in `tests/web`, which need Node and Chromium.

use turnkeep_tests::{binary, output, tool};

async fn node_test(file: &str) {
    let mut node = tool("node");
    node.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/web")).args([
        "--test",
        "--test-reporter=spec",
        file,
    ]);
    let report =
        output(node.env("TURNKEEP_BINARY", binary("turnkeep").as_std().get_program())).await;
    assert!(report.contains("fail 0") && report.contains("skipped 0"), "{report}");
}

#[tokio::test]
#[ignore = "needs Node and Chromium: use tests/run"]
async fn the_console_in_chromium() {
    node_test("console.test.js").await;
}

#[tokio::test]
#[ignore = "needs Node and Chromium: use tests/run"]
async fn the_ai_sdk_in_versions_6_and_7() {
    node_test("ai-sdk.test.js").await;
}
