//! Each feature through each interface, on both stores: one run of each, in milliseconds.

use super::{complete, fill, timed};
use crate::child::scratch;
use crate::http::Http;
use crate::ours::{Odd, Plan, Workload, session};
use crate::report::short;
use anyhow::{Result, bail, ensure};
use serde_json::json;
use std::process::Stdio;
use turnkeep::{Caller, ChatRequest, Engine};
use turnkeep_client::Client;
use turnkeep_server::{Auth, Listener, Server};
use turnkeep_tests::{Api, Postgres, Wire, open_store};

#[derive(Clone, Copy, Debug)]
enum Interface {
    Library,
    Wire(Wire),
    Client,
    UseChat,
    Command,
}

const INTERFACES: [Interface; 7] = [
    Interface::Library,
    Interface::Wire(Wire::Sse),
    Interface::Wire(Wire::JsonArray),
    Interface::Wire(Wire::Grpc),
    Interface::Client,
    Interface::UseChat,
    Interface::Command,
];

pub async fn sweep() -> Result<()> {
    let (data, database) = (scratch()?, Postgres::start(&[]).await);
    for (name, store) in
        [("Embedded", data.path().display().to_string()), ("PostgreSQL", database.url())]
    {
        let engine =
            Engine::builder_shared(open_store(&store).await?, Workload::default()).start().await?;
        let listener = Listener::bind("127.0.0.1:0".parse()?, &Auth::local_only())?;
        let site = Site { port: listener.address()?.port(), engine: engine.clone() };
        tokio::spawn(
            listener.serve(Server::new(engine.clone(), Auth::local_only()), std::future::pending()),
        );
        println!(
            "\n| {name}, ms | Library | SSE | JSON array | gRPC | Rust client | useChat | Command line |"
        );
        println!("|---|---|---|---|---|---|---|---|");
        site.sweep().await?;
        engine.shutdown().await;
    }
    Ok(())
}

struct Site {
    engine: Engine,
    port: u16,
}

impl Site {
    async fn sweep(&self) -> Result<()> {
        for (odd, name) in Odd::ALL {
            self.line(name, &INTERFACES, async |via| {
                self.turn(via, &fastrand::u64(..).to_string(), Some(Plan::Odd(odd))).await
            })
            .await?;
        }
        fill(&self.engine, 0..1, 100_000).await?;
        self.line("attach to 100,000 stored tokens", &INTERFACES, async |via| {
            self.turn(via, "0", None).await
        })
        .await?;
        let word = Plan::Odd(Odd::OneWord);
        for _ in 0..10_000 {
            complete(&self.engine, "long", &word).await?;
        }
        self.line("a turn after 10,000", &INTERFACES, async |via| {
            self.turn(via, "long", Some(word.clone())).await
        })
        .await?;

        let (me, long) = (Caller::local(), session("long"));
        self.line("the history of 10,000 turns", &INTERFACES[..6], async |via| {
            self.history(via, "long").await
        })
        .await?;
        let delete = timed(async { Ok(self.engine.delete_session(&me, &long).await?) });
        let (delete, ()) = tokio::try_join!(delete, fill(&self.engine, 1..2000, 500))?;
        println!("| deleting them, under load | {} |", short(delete * 1e3));
        Ok(())
    }

    async fn line(
        &self,
        name: &str,
        interfaces: &[Interface],
        work: impl AsyncFn(Interface) -> Result<()>,
    ) -> Result<()> {
        let mut line = format!("| {name} |");
        for via in interfaces {
            line += &format!(" {} |", short(timed(work(*via)).await? * 1e3));
        }
        println!("{line}");
        Ok(())
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    async fn history(&self, via: Interface, id: &str) -> Result<()> {
        let (url, name) = (self.url(), session(id));
        match via {
            Interface::Library => drop(self.engine.get_session(&Caller::local(), &name).await?),
            Interface::Wire(wire) => drop(Api::new(&url, wire).get(&name).await?),
            Interface::Client => drop(Client::new(&url)?.get_session(&name).await?),
            Interface::UseChat => self.turn(via, id, None).await?,
            Interface::Command => bail!("no command reads a whole history"),
        }
        Ok(())
    }

    /// Runs a turn to its end, or with no plan reads the last one.
    async fn turn(&self, via: Interface, id: &str, plan: Option<Plan>) -> Result<()> {
        let url = self.url();
        let request =
            plan.as_ref().map_or_else(|| ChatRequest::attach(session(id)), |it| it.request(id));
        let view = match via {
            Interface::Library => self.engine.chat(&Caller::local(), request).await?.view().await,
            Interface::Wire(wire) => Api::new(&url, wire).turn(request).await,
            Interface::Client => Client::new(&url)?.chat(request).await?.finish().await?,
            Interface::UseChat => {
                let mut http = Http::connect(self.port).await?;
                let Some(plan) = plan else {
                    return http.call("GET", &format!("/api/chat/{id}"), b"").await.map(drop);
                };
                let message = json!({"id": "m", "role": "user", "parts": [{"type": "text", "text": plan.text()}]});
                let body = json!({"id": id, "messages": [message]}).to_string();
                let answer = http.call("POST", "/api/chat", body.as_bytes()).await?;
                ensure!(answer.ends_with(b"\"finish\"}\n\ndata: [DONE]\n\n"), "the turn failed");
                return Ok(());
            }
            Interface::Command => {
                let mut command = tokio::process::Command::new(
                    std::env::current_exe()?.with_file_name("turnkeep"),
                );
                command
                    .args([if plan.is_some() { "chat" } else { "tail" }, "--url", &url, id])
                    .args(plan.map(|it| it.text()));
                ensure!(
                    command.stdout(Stdio::null()).stderr(Stdio::null()).status().await?.success()
                );
                return Ok(());
            }
        };
        ensure!(view.end.is_some() && view.failure.is_none(), "{via:?}: {:?}", view.failure);
        Ok(())
    }
}
