//! What the binary says of itself.

use std::process::Command;

#[test]
fn every_flag_of_serve_has_a_variable() {
    let help = Command::new(env!("CARGO_BIN_EXE_turnkeep")).args(["serve", "--help"]).output();
    let help = String::from_utf8(help.expect("it runs").stdout).expect("it is text");
    let names = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next());
    let variables = Vec::from_iter(names.map(|name| name.to_uppercase().replace('-', "_")));
    assert!(variables.len() > 10, "{help}");
    for variable in variables {
        assert!(help.contains(&format!("TURNKEEP_{variable}")), "{variable}");
    }
}
