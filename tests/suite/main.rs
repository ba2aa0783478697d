//! All the tests from the outside, in one binary so that they link once.

mod failover;
mod kill;
mod protocol;
mod rest;
mod restarts;
mod startup;
mod steps;
