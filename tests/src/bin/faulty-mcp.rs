//! The faulty MCP server, over stdio.

use turnkeep_tests::faulty_mcp::{Reaction, react};

fn main() {
    for line in std::io::stdin().lines().map_while(Result::ok) {
        match react(&serde_json::from_str(&line).expect("a message")) {
            Reaction::Reply(reply) => println!("{reply}"),
            Reaction::Nothing | Reaction::Hang => {}
            Reaction::Die => return,
        }
    }
}
