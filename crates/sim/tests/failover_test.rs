//! The helper for users' agents passes a sound one, and names what is wrong with the others.

use std::time::Duration;
use tokio::time::sleep;
use turnkeep::{Agent, AgentError, Card, Turn};
use turnkeep_sim::{FailoverTest, Probe};

struct Shop(Probe);

impl Agent for Shop {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let (flaw, probe) = (turn.message().to_owned(), &self.0);
        let coin = if flaw == "unrecorded choice" { probe.random() } else { turn.random()? };
        turn.step(if coin % 2 == 0 { "heads" } else { "tails" }, |_| async { Ok(()) }).await?;
        if flaw == "unrecorded text" {
            turn.text(probe.random().to_string()).await?;
            sleep(Duration::from_millis(100)).await;
        }
        if turn.confirm(Card::tool("charge")).await?.is_approved() {
            let charge = || async {
                probe.effect("charge");
                sleep(Duration::from_millis(50)).await;
                Ok(())
            };
            match flaw.as_str() {
                "charge in a step" => turn.step("charge", |_| charge()).await?,
                _ => drop(turn.effect("charge", |_| charge()).await?),
            }
        }
        Ok(())
    }
}

#[test]
fn a_sound_agent_passes() -> Result<(), turnkeep_sim::Failure> {
    FailoverTest::new(Shop).message("no flaw").seeds(0..300).run()
}

#[test]
fn each_flaw_is_named() {
    for (flaw, problem) in [
        (
            "unrecorded choice",
            "not deterministic. The agent no longer matches this run's log: at position 0",
        ),
        ("unrecorded text", "emits other output"),
        ("charge in a step", "the side effect \"charge\" happened"),
    ] {
        let failure = FailoverTest::new(Shop).message(flaw).run().expect_err(flaw);
        assert!(failure.problem.contains(problem), "{}", failure.problem);
    }
}
