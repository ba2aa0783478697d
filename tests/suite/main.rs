//! All the tests from the outside, in one binary so that they link once.

mod access;
mod artifact_copies;
mod cards;
mod cluster;
mod commands;
mod failover;
mod fixtures;
mod kill;
mod limits;
mod manual;
mod operating;
mod outside;
mod pacing;
mod postgres;
mod protocol;
mod providers;
mod rest;
mod restarts;
mod startup;
mod steps;
mod tools;
mod web;
