//! Every status and every decision, as one table. Times are in seconds.

use turnkeep_lease::{Cause::*, Due::*, OnCrash, Status::*, *};
use turnkeep_log::Time;

fn at(seconds: u64) -> Time {
    Time::from_millis(seconds * 1000)
}

#[test]
fn status_and_duty_follow_from_the_facts_and_the_time() {
    let alive = Driver::Alive;
    let parked = Driver::Parked { since: at(100) };
    let lapsed = Driver::Lapsed { since: at(100) };
    let (go_on, give_up) = (OnCrash::Resume, OnCrash::Abandon);
    let resume = |crashes| Resume { crashes };

    #[rustfmt::skip]
    let table = [
        // driver, unwatched since, crashes, policy, now => status, due, due on an attach
        (alive,  None,     0, go_on,   9999, Running,      Nothing,         Nothing),
        (alive,  Some(50), 0, go_on,   649,  Disconnected, Nothing,         Nothing),
        (alive,  Some(50), 0, go_on,   650,  Disconnected, Seal(Orphaned),  Seal(Orphaned)),
        (alive,  Some(50), 2, give_up, 101,  Disconnected, Nothing,         Nothing),
        (parked, Some(50), 0, go_on,   101,  Resuming,     Nothing,         resume(0)),
        (parked, Some(50), 0, go_on,   102,  Resuming,     resume(0),       resume(0)),
        (parked, Some(50), 2, give_up, 102,  Resuming,     resume(2),       resume(2)),
        (parked, Some(50), 0, go_on,   650,  Abandoned,    Seal(Orphaned),  Seal(Orphaned)),
        (parked, None,     0, go_on,   9999, Resuming,     resume(0),       resume(0)),
        (lapsed, Some(50), 0, go_on,   101,  Resuming,     Nothing,         resume(1)),
        (lapsed, Some(50), 1, go_on,   102,  Resuming,     resume(2),       resume(2)),
        (lapsed, Some(50), 2, go_on,   100,  Abandoned,    Seal(CrashLoop), Seal(CrashLoop)),
        (lapsed, Some(50), 0, go_on,   650,  Abandoned,    Seal(Orphaned),  Seal(Orphaned)),
        (lapsed, None,     0, give_up, 100,  Abandoned,    Seal(Crashed),   Seal(Crashed)),
    ];
    for (driver, unwatched, crashes, on_crash, now, status, due, on_attach) in table {
        let lease =
            Lease { driver, unwatched_since: unwatched.map(at), awaiting_since: None, crashes };
        let (policy, now) = (Policy { on_crash, ..Policy::default() }, at(now));
        assert_eq!(
            (
                lease.status(now, &policy),
                lease.due(now, &policy),
                lease.due_on_attach(now, &policy)
            ),
            (status, due, on_attach),
            "{lease:?} at {now:?} under {on_crash:?}"
        );
    }
}

#[test]
fn the_orphan_clock_runs_from_the_last_detach_and_stands_still_for_an_operation() {
    // unwatched since, awaiting since => deadline, seen at 1000
    let table = [
        (None, None, 1600),
        (Some(900), None, 1500),
        (Some(100), Some(300), 1400),
        (Some(300), Some(100), 1600),
    ];
    for (unwatched, awaiting, deadline) in table {
        let lease = Lease {
            driver: Driver::Alive,
            unwatched_since: unwatched.map(at),
            awaiting_since: awaiting.map(at),
            crashes: 0,
        };
        assert_eq!(lease.orphan_deadline(at(1000), &Policy::default()), at(deadline), "{lease:?}");
    }
}
