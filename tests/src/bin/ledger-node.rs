//! An embedder's binary, whose agent writes each effect to a file outside the process.
//!
//! Usage: `ledger-node DATA LEDGER`.

use std::io::Write;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;
use turnkeep::{Agent, AgentError, EmbeddedStore, Engine, Outcome, Turn};
use turnkeep_server::{Auth, Listener, Server};

struct Payroll(std::fs::File);

impl Agent for Payroll {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        for round in 0..turn.message().parse::<u32>()? {
            turn.text(format!("\n{round}:")).await?;
            turn.step("explain", |out| async move {
                for word in [" one", " two", " three"] {
                    out.text(word).await?;
                    sleep(Duration::from_millis(4)).await;
                }
                Ok(())
            })
            .await?;
            let pay = |_| async move {
                (&self.0).write_all(format!("{round}\n").as_bytes())?;
                sleep(Duration::from_millis(20)).await;
                Ok(())
            };
            let paid = turn.effect("pay", pay).await? == Outcome::Done(());
            turn.text(if paid { " paid" } else { " unknown" }).await?;
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, data, ledger] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: DATA LEDGER".into());
    };
    let agent = Payroll(std::fs::File::options().append(true).create(true).open(ledger)?);
    let mut terminate = signal(SignalKind::terminate())?;
    let engine = Engine::builder(EmbeddedStore::open(data)?, agent).start().await?;
    let listener = Listener::bind("127.0.0.1:0".parse()?, &Auth::local_only())?;
    println!("http://{}", listener.address()?);
    listener
        .serve(Server::new(engine, Auth::local_only()), async move { _ = terminate.recv().await })
        .await;
    Ok(())
}
