//! An embedder's binary, whose agent writes all that it does to a file outside the process.
//!
//! Usage: `ledger-node FOLDER-OR-URL LEDGER [LEASE-MILLIS]`. A message like `5` asks for that many
//! rounds of a step and an effect, and `100 while PATH` for one every 100 ms as long as that file
//! exists. Any other is a seed for the simulator's script.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use turnkeep::{Agent, AgentError, Config, Engine, Operation, Outcome, Turn};
use turnkeep_server::{Auth, Listener, Server, stop_signal};
use turnkeep_sim::{Fact, Scripted, Stage, Witness};

struct Ledger(std::fs::File);

impl Stage for Ledger {
    fn note(&self, fact: Fact) {
        // The line break comes first too, in case a kill has cut the line before.
        let line = format!("\n{}\n", serde_json::json!(fact));
        (&self.0).write_all(line.as_bytes()).expect("the ledger takes a line");
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}

struct Payroll(Scripted);

impl Agent for Payroll {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        let (number, flag) = match turn.message().split_once(" while ") {
            Some((pause, path)) => (pause, Some(PathBuf::from(path))),
            None => (turn.message(), None),
        };
        let Ok(number) = number.parse() else { return self.0.run(turn).await };
        for round in 0..if flag.is_some() { u64::MAX } else { number } {
            turn.text(format!("\n{round}:")).await?;
            turn.step("explain", |out| async move {
                for word in [" one", " two", " three"] {
                    out.text(word).await?;
                    sleep(Duration::from_millis(4)).await;
                }
                Ok(())
            })
            .await?;
            let label = format!("{}/{round}", turn.id());
            let pay = |_| async move {
                self.0.0.note(Fact::EffectRan(label));
                sleep(Duration::from_millis(20)).await;
                Ok(())
            };
            let paid = turn.effect("pay", pay).await? == Outcome::Done(());
            turn.text(if paid { " paid" } else { " unknown" }).await?;
            if let Some(flag) = &flag {
                turn.sleep(Duration::from_millis(number)).await?;
                if !turn.step("look", |_| async { Ok(flag.exists()) }).await? {
                    break;
                }
            }
        }
        Ok(())
    }

    async fn poll(&self, operation: &Operation) -> Result<Option<serde_json::Value>, AgentError> {
        self.0.poll(operation).await
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, store, ledger, rest @ ..] = &Vec::from_iter(std::env::args())[..] else {
        return Err("too few arguments".into());
    };
    let ledger = Arc::new(Ledger(std::fs::File::options().append(true).create(true).open(ledger)?));
    let lease = rest.first().map_or(Ok(10_000), |millis| millis.parse())?;
    let config = Config { lease: Duration::from_millis(lease), ..Config::default() };
    let stop = stop_signal()?;
    let agent = Witness(Payroll(Scripted(ledger.clone())), ledger);
    let engine = Engine::builder_shared(turnkeep_tests::open_store(store).await?, agent)
        .config(config)
        .start()
        .await?;
    let listener = Listener::bind("127.0.0.1:0".parse()?, &Auth::local_only())?;
    println!("http://{}", listener.address()?);
    listener.serve(Server::new(engine, Auth::local_only()), stop).await;
    Ok(())
}
