//! Runs the fuzz targets' checks on their seeds and on a deterministic series of mutations.

#[path = "../../fuzz/src/lib.rs"]
mod checks;

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Each mutation copies one byte of the seed over another, which preserves the format's alphabet.
fn check_mutated_seeds(target: &str, check: fn(&[u8])) {
    let seed_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
    let seeds =
        fs::read_dir(seed_directory).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
    for seed in seeds {
        check(&seed);
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let mutations = prop::collection::vec(any::<(Index, Index)>(), 1..4);
        let result = TestRunner::new(config).run(&mutations, |mutations| {
            let mut data = seed.clone();
            mutations.iter().for_each(|(source_index, target_index)| {
                *target_index.get_mut(&mut data) = *source_index.get(&seed)
            });
            check(&data);
            Ok(())
        });
        result.unwrap();
    }
}

macro_rules! targets {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check_mutated_seeds(stringify!($name), checks::$name);
        }
    )*};
}

targets!(proxy_request, hosts, cdp, snapshot, captions, envelope, html);
