//! `turnkeep simulate`.

use anyhow::{Result, bail};
use clap::Args;
use turnkeep_sim::{Fault, Simulation};

#[derive(Args)]
pub struct Flags {
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value_t = 1000)]
    seeds: u64,
    /// The first of them
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,
    /// Run only this seed, and print its timeline
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    seed: Option<u64>,
    /// The faults to draw from, such as crash,freeze,deploy; all by default
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    faults: Vec<Fault>,
}

pub fn run(flags: Flags) -> Result<()> {
    let simulation = if flags.faults.is_empty() {
        Simulation::default()
    } else {
        Simulation { faults: flags.faults }
    };
    let (first, count) = flags.seed.map_or((flags.from, flags.seeds), |seed| (seed, 1));
    let bar = crate::progress::bar(Some(count), "seeds");
    let report = simulation.run(first..first.saturating_add(count), || bar.inc(1));
    bar.finish_and_clear();
    if let Some(failure) = report.failure {
        println!("{}", failure.timeline);
        bail!(
            "seed {} failed: {}\nRun it again with `--seed {0}` and the same faults.",
            failure.seed,
            failure.problem
        );
    }
    match flags.seed {
        Some(seed) => println!("{}", tokio::task::block_in_place(|| simulation.timeline(seed))),
        None => report.reached.iter().for_each(|(path, count)| println!("{count:>10}  {path}")),
    }
    println!("seeds: {} passed, 0 failed", report.passed);
    Ok(())
}
