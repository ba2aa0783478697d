//! The quick, fixed set of seeds.

use turnkeep_sim::Simulation;

#[test]
fn a_fixed_set_of_seeds_passes_and_reaches_every_fault_and_rare_path() {
    let report = Simulation::default().run(0..1000, || {});
    assert!(report.failure.is_none(), "{:?}", report.failure);
    assert_eq!(report.passed, 1000);
    assert!(report.reached.values().all(|count| *count > 0), "{:#?}", report.reached);
}

#[test]
fn a_seed_repeats_its_trace_exactly_and_no_other_seed_does() {
    let timelines = || Vec::from_iter((0..100).map(|seed| Simulation::default().timeline(seed)));
    let (first, second) = (timelines(), std::thread::spawn(timelines).join().expect("it runs"));
    assert!(first == second);
    assert_eq!(std::collections::BTreeSet::from_iter(first).len(), 100);
}
