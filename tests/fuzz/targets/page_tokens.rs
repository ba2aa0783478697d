//! A page token is understood, or refused as invalid.
#![no_main]

mod list;

libfuzzer_sys::fuzz_target!(|token: &str| list::is_served_or_invalid("", token));
