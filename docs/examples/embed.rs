use std::time::Duration;
use turnkeep::{Agent, AgentError, EmbeddedStore, Engine, Turn};
use turnkeep_server::{Auth, Server, stop_signal};

struct Echo;

impl Agent for Echo {
    async fn run(&self, turn: &mut Turn) -> Result<(), AgentError> {
        // A step may run again, so its closure takes a reference.
        let message = &turn.message().to_owned();
        // A step's result is recorded. After a crash or a deploy, a finished step is not run again.
        let words = turn.step("echo", |out| async move {
            for word in message.split_inclusive(' ') {
                out.text(word).await?;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Ok(message.split_whitespace().count())
        });
        let words = words.await?;
        turn.text(format!(" ({words} words)")).await
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Clients get only an id for an error. Its cause goes to this log.
    tracing_subscriber::fmt().with_env_filter("turnkeep=info").with_writer(std::io::stderr).init();
    let signal = stop_signal()?;
    let engine = Engine::builder(EmbeddedStore::open("turnkeep-data")?, Echo).start().await?;
    let app = axum::Router::new()
        .route("/hello", axum::routing::get(|| async { "your own route" }))
        .merge(Server::new(engine.clone(), Auth::local_only()).router());

    let port = std::env::var("PORT").unwrap_or("3000".into());
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    println!("http://{}", listener.local_addr()?);
    let stop = async move {
        signal.await;
        // Parks the live turns and ends their streams. The next start carries on with them.
        engine.shutdown().await;
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(stop).await?)
}
