//! Running many seeds.

use crate::run::{Outcome, Scenario, run};
use crate::world::Layout;
use crate::{Fault, Scripted, Witness, check, paths};
use fastrand::Rng;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;
use turnkeep::{Config, Engine, OnCrash, WhenBusy};

/// Turnkeep under faults, with an agent that does a little of everything.
#[derive(Clone, Debug)]
pub struct Simulation {
    /// The kinds of fault to draw from. Each seed uses some of them.
    pub faults: Vec<Fault>,
}

/// How a range of seeds went.
#[derive(Debug, Default)]
pub struct Report {
    /// How many seeds passed.
    pub passed: u64,
    /// How often each fault and each rare path was reached, the ones that never were too.
    pub reached: BTreeMap<&'static str, u64>,
    /// The lowest seed that failed. The run stops there.
    pub failure: Option<Failure>,
}

/// A seed that failed.
#[derive(Clone)]
pub struct Failure {
    /// The seed. Running it again gives the same timeline.
    pub seed: u64,
    /// What was wrong.
    pub problem: String,
    /// All that happened, a line for each thing.
    pub timeline: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nseed {} failed: {}", self.timeline, self.seed, self.problem)
    }
}

/// The same as `Display`, so that `unwrap` in a test shows a readable timeline.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Failure {}

impl Default for Simulation {
    fn default() -> Self {
        Self { faults: Fault::ALL.to_vec() }
    }
}

impl Simulation {
    /// Runs the seeds on all cores, and calls `progress` after each.
    pub fn run(&self, seeds: Range<u64>, progress: impl Fn() + Sync) -> Report {
        let mut report = run_seeds(seeds, |seed| {
            let outcome = self.play(seed);
            progress();
            let verdict = check::all(&outcome.evidence)
                .and_then(|()| check::only_scripted_failures(&outcome.evidence));
            (outcome, verdict)
        });
        for name in self.faults.iter().map(|fault| fault.name()).chain(paths::names()) {
            report.reached.entry(name).or_default();
        }
        report
    }

    /// All that happens under one seed.
    pub fn timeline(&self, seed: u64) -> String {
        self.play(seed).timeline
    }

    fn play(&self, seed: u64) -> Outcome {
        let mut random = Rng::with_seed(seed);
        // Leaving kinds out lets the others pile up in ways that an even mix never reaches.
        let faults = Vec::from_iter(self.faults.iter().copied().filter(|_| random.u8(..3) > 0));
        let millis =
            |random: &mut Rng, choices: [u64; 3]| Duration::from_millis(choices[random.usize(..3)]);
        let config = Config {
            lease: millis(&mut random, [600, 1200, 2000]),
            drain: millis(&mut random, [0, 30, 2000]),
            pickup_after: millis(&mut random, [400, 1000, 2000]),
            orphan_after: millis(&mut random, [1500, 6000, 60_000]),
            on_crash: if random.u8(..6) == 0 { OnCrash::Abandon } else { OnCrash::Resume },
            when_busy: if random.u8(..3) == 0 { WhenBusy::Interrupt } else { WhenBusy::Reject },
            ..Config::default()
        };
        let mut conversation = |_| {
            let messages = Vec::from_iter(
                (0..random.u8(1..4)).map(|_| format!("message {:x}", random.u64(..))),
            );
            (random.usize(..4), messages)
        };
        let conversations = (0..3).map(&mut conversation).collect();
        let scenario = Scenario {
            layout: Layout::pick(&mut random, 3, faults.contains(&Fault::Disk)),
            strikes: random.u64(1..9),
            blueprint: Box::new(|store, stage| {
                Engine::builder_shared(store, Witness(Scripted(stage.clone()), stage))
            }),
            contrary: true,
            config,
            faults,
            conversations,
        };
        run(scenario, random)
    }
}

/// Hands the seeds out in order, so that the lowest failure is found whatever the threads do.
pub(crate) fn run_seeds(
    seeds: Range<u64>,
    play: impl Fn(u64) -> (Outcome, Result<(), String>) + Sync,
) -> Report {
    let shared = Mutex::new((seeds, Report::default()));
    let next = || {
        let (seeds, report) = &mut *shared.lock();
        seeds.next().filter(|_| report.failure.is_none())
    };
    let work = || {
        while let Some(seed) = next() {
            let (mut outcome, verdict) = play(seed);
            paths::count(&outcome.evidence, &mut outcome.reached);
            let report = &mut shared.lock().1;
            for (path, count) in outcome.reached {
                *report.reached.entry(path).or_default() += count;
            }
            match verdict {
                Ok(()) => report.passed += 1,
                Err(_) if report.failure.as_ref().is_some_and(|lower| lower.seed < seed) => {}
                Err(problem) => {
                    report.failure = Some(Failure { seed, problem, timeline: outcome.timeline })
                }
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    shared.into_inner().1
}
