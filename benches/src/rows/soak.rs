//! A long run of turns, attaches and deletes, in which nothing should grow.

use super::{median, p99, side_by_side, timed};
use crate::child::disk_bytes;
use crate::ours::{App, Plan, Stream, session};
use crate::prose::Checker;
use crate::schedule::{now, sleep_until};
use anyhow::{Result, ensure};

const CLIENTS: usize = 10;
/// Each client's turns in a minute. A session is deleted a minute after its turn.
const TURNS: usize = 600;
const TOKENS: usize = 2000;

pub async fn soak(minutes: u32) -> Result<()> {
    let app = App::start(&[]).await?;
    let port = app.child.port;
    println!(
        "| Minute | Resident, MB | Disk, MB | Turn p50, ms | Turn p99, ms |\n|---|---|---|---|---|"
    );
    for minute in 0..minutes as usize {
        let began = now();
        let client = |client| async move {
            let (mut stream, mut times) = (Stream::connect(port).await?, Vec::new());
            for index in 0..TURNS {
                let turn = index * CLIENTS + client;
                sleep_until(began + 60.0 * turn as f64 / (TURNS * CLIENTS) as f64).await;
                let plan = Plan::Tokens { turn, count: TOKENS, stay: false };
                times
                    .push(timed(stream.whole_turn(format!("{minute}-{turn}"), &plan)).await? * 1e3);
                let Some(earlier) = minute.checked_sub(1).map(|minute| format!("{minute}-{turn}"))
                else {
                    continue;
                };
                let mut checker = Checker::new(turn);
                stream.attach(&earlier).await?;
                while stream.read(&mut checker).await? {}
                ensure!(checker.tokens() == TOKENS, "a stored turn is not whole");
                stream.http.call("DELETE", &format!("/v1beta/{}", session(earlier)), b"").await?;
            }
            Ok(times)
        };
        let times = side_by_side(CLIENTS, client).await?.concat();
        let (memory, disk) =
            (app.child.resident_bytes()? / 1e6, disk_bytes(app.data.path())? / 1e6);
        println!(
            "| {} | {memory:.0} | {disk:.0} | {:.1} | {:.1} |",
            minute + 1,
            median(&times),
            p99(times)
        );
    }
    Ok(())
}
