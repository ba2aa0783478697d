//! All the tests from the outside, in one binary so that they link once.

mod cards;
mod cluster;
mod failover;
mod kill;
mod outside;
mod postgres;
mod protocol;
mod providers;
mod rest;
mod restarts;
mod startup;
mod steps;
mod tools;
