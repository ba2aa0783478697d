//! Results, and their table.

use crate::rows::median;
use serde::{Deserialize, Serialize};
use std::fmt::Write;

pub const OURS: &str = "Turnkeep";

/// One run of one system.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    pub value: f64,
    /// CPU seconds of the server and the application for each token, step or turn.
    pub cpu: Option<f64>,
    /// The setting that did best, or how far deltas were merged.
    pub note: String,
}

impl From<f64> for Sample {
    fn from(value: f64) -> Self {
        Self { value, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Better {
    Higher,
    Lower,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub system: String,
    pub samples: Vec<Sample>,
    /// How many times better than this peer Turnkeep must be, and aims to be.
    pub floor: Option<f64>,
    pub target: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub unit: String,
    pub better: Better,
    pub ours: Series,
    pub peers: Vec<Series>,
    /// The most that Turnkeep's figure may be, in a row with no peer.
    pub limit: Option<f64>,
}

impl Series {
    pub fn new(system: &str, samples: Vec<Sample>) -> Self {
        Self { system: system.into(), samples, floor: None, target: None }
    }

    pub fn median(&self) -> f64 {
        median(&Vec::from_iter(self.samples.iter().map(|sample| sample.value)))
    }

    /// The median, the range, the CPU time and the note.
    fn cells(&self) -> String {
        let mut samples = self.samples.clone();
        samples.sort_by(|a, b| a.value.total_cmp(&b.value));
        let (least, middle, most) =
            (&samples[0], &samples[samples.len() / 2], &samples[samples.len() - 1]);
        let cpu =
            middle.cpu.map(|seconds| format!("{} µs", short(seconds * 1e6))).unwrap_or_default();
        let range = format!("{}–{}", short(least.value), short(most.value));
        format!("{} | {} ({range}) | {cpu} | {}", self.system, short(middle.value), middle.note)
    }
}

impl Row {
    pub fn new(name: &str, unit: &str, better: Better, samples: Vec<Sample>) -> Self {
        let ours = Series::new(OURS, samples);
        Self { name: name.into(), unit: unit.into(), better, ours, peers: Vec::new(), limit: None }
    }

    pub fn alone(name: &str, unit: &str, limit: f64, samples: Vec<Sample>) -> Self {
        Self { limit: Some(limit), ..Self::new(name, unit, Better::Lower, samples) }
    }

    pub fn beside(
        mut self,
        peer: &str,
        samples: Vec<Sample>,
        floor: Option<f64>,
        target: Option<f64>,
    ) -> Self {
        self.peers.push(Series { floor, target, ..Series::new(peer, samples) });
        self
    }

    /// How many times better Turnkeep is.
    pub fn ratio(&self, peer: &Series) -> f64 {
        let ratio = self.ours.median() / peer.median();
        if self.better == Better::Higher { ratio } else { 1.0 / ratio }
    }
}

/// Three significant digits.
pub fn short(value: f64) -> String {
    let (scaled, suffix) = match value {
        1e6.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let decimals = (2.0 - scaled.abs().max(1e-4).log10().floor()).max(0.0) as usize;
    format!("{scaled:.decimals$}{suffix}")
}

pub fn table(rows: &[Row]) -> String {
    let verdict = |what, met: bool| format!("{what} {}", if met { "met" } else { "**missed**" });
    let mut table = String::from(
        "| Row | System | Median (range) | CPU each | Notes | Turnkeep is |\n|---|---|---|---|---|---|\n",
    );
    for row in rows {
        let limit = row
            .limit
            .map(|limit| verdict(format!("target {}", short(limit)), row.ours.median() <= limit));
        _ = writeln!(
            table,
            "| **{}**, {} | {} | {} |",
            row.name,
            row.unit,
            row.ours.cells(),
            limit.unwrap_or_default()
        );
        for peer in &row.peers {
            let ratio = row.ratio(peer);
            let goals = [("floor", peer.floor), ("target", peer.target)].into_iter();
            let goals = goals.filter_map(|(what, goal)| {
                Some(verdict(format!("; {what} {}×", goal?), ratio >= goal?))
            });
            _ = writeln!(
                table,
                "| | {} | **{}×**{} |",
                peer.cells(),
                short(ratio),
                String::from_iter(goals)
            );
        }
    }
    table
}
