//! Any file gives an error, or a fit whose tables can be read.
#![no_main]

use robbins::posterior::{Posterior, PredictOptions};
use robbins::save::from_bytes;
use robbins::{Loaded, Monitor, parallel};

fn read(posterior: Posterior) {
    let _ = posterior.reference(None, None, 0.95);
    let _ = (posterior.coef("mu", 0.95), posterior.scales("mu", 0.95));
    let _ = posterior.groups(None, None, "mu", 0.95);
    let _ = posterior.predict(None, &PredictOptions::default(), &Monitor::default());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The checksum is put right, or nearly every input would stop at it.
    let contents = &bytes[..bytes.len().saturating_sub(4)];
    let file = [contents, &crc32fast::hash(contents).to_le_bytes()].concat();
    parallel::serially(|| match from_bytes(&file) {
        Ok((Loaded::Eb(fit), _)) => read(fit.posterior()),
        Ok((Loaded::Fb(fit), _)) => read(fit.posterior()),
        Ok((Loaded::Vi(fit), _)) => read(fit.posterior()),
        Ok((Loaded::Model(_), _)) | Err(_) => {}
    });
});
