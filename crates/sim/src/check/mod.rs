//! One checker for each of the six promises.

mod bounded;
mod ends;
mod one_driver;
mod one_story;
mod reference;
mod saved;
mod work;

use crate::Evidence;
use crate::script::SCRIPTED_FAILURE;
use turnkeep::Code;
use turnkeep::proto::Status;
use turnkeep_log::Entry;

type Verdict = Result<(), String>;
type Checker = fn(&Evidence) -> Verdict;

macro_rules! require {
    ($holds:expr, $($problem:tt)*) => {
        if !$holds {
            return Err(format!($($problem)*));
        }
    };
}
use require;

const PROMISES: [(&str, Checker); 6] = [
    ("seen means saved", saved::check),
    ("one driver", one_driver::check),
    ("no work is redone and no side effect repeated", work::check),
    ("one story", one_story::check),
    ("every turn ends, truthfully", ends::check),
    ("nobody waits for a slow client", bounded::check),
];

/// The first promise that the evidence shows broken, and how.
pub fn all(evidence: &Evidence) -> Result<(), String> {
    require!(evidence.surprises.is_empty(), "{}", evidence.surprises[0]);
    PROMISES.iter().try_for_each(|(promise, check)| {
        check(evidence).map_err(|how| format!("[{promise}] {how}"))
    })
}

/// For the [`Scripted`](crate::Scripted) agent: a turn fails only by its script or by a fault.
pub fn only_scripted_failures(evidence: &Evidence) -> Result<(), String> {
    for Status { code, message, .. } in failures(evidence) {
        let by_fault = [Code::Cancelled, Code::Aborted, Code::DeadlineExceeded]
            .contains(&Code::from_number(*code));
        let by_script =
            message.starts_with(SCRIPTED_FAILURE) || message.starts_with("The agent crashed.");
        require!(by_fault || by_script, "a turn failed for no good reason: {message}");
    }
    Ok(())
}

pub(crate) fn failures(evidence: &Evidence) -> impl Iterator<Item = &Status> {
    evidence.logs.values().flatten().filter_map(|record| match &record.entry {
        Some(Entry::Sealed(sealed)) => sealed.failure.as_ref(),
        _ => None,
    })
}
