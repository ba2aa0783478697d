//! All the tests from the outside, in one binary so that they link once.

mod kill;
mod protocol;
mod rest;
mod startup;
