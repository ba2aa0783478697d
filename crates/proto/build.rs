//! Generates the Rust types and their JSON mapping, with no `protoc`.

use prost::Message;
use std::{env, error::Error, fs, path::PathBuf};

const ROOTS: [&str; 2] =
    ["google/cloud/ces/v1beta/assistant_service.proto", "google/longrunning/operations.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    let descriptors = protox::compile(ROOTS, ["proto"])?;
    let encoded = descriptors.encode_to_vec();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), &encoded)?;

    // The well-known types are generated here too, so that `well_known.rs` can give them their
    // JSON forms, and so that a Struct keeps its keys in order.
    prost_build::Config::new()
        .compile_well_known_types()
        .disable_comments([".google.protobuf"])
        .btree_map(["."])
        .compile_fds(descriptors)?;
    pbjson_build::Builder::new()
        .register_descriptors(&encoded)?
        .ignore_unknown_enum_variants()
        .build(&[".google.cloud", ".google.rpc", ".google.longrunning"])?;
    Ok(())
}
