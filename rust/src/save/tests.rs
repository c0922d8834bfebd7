use std::panic::{AssertUnwindSafe, catch_unwind};

use super::stored::Value;
use super::*;
use crate::eb::SampleOptions;
use crate::family::Poisson;
use crate::posterior::PredictOptions;
use crate::{EbOptions, FbOptions, ModelOptions, Monitor, fit_eb, fit_fb, specimens};

fn model(formula: &str, options: ModelOptions) -> Arc<Model> {
    Arc::new(Model::new(formula, &specimens::frame(60), options).unwrap())
}

/// Every digit of some draws, which depend on all of a fit.
fn sampled(fit: &EbFit) -> String {
    let options = SampleOptions { chains: 1, draws: 8, ..SampleOptions::default() };
    format!("{:?}", fit.sample(&options, &Monitor::default()))
}

#[test]
fn every_specimen_comes_back_the_same() {
    for (name, model) in specimens::models() {
        let bytes = to_bytes(Subject::Model(&model), "kept").unwrap();
        let (Loaded::Model(again), attachment) = from_bytes(&bytes).unwrap() else { panic!() };
        assert_eq!(format!("{model:?}"), format!("{again:?}"), "{name}");
        assert_eq!(attachment, "kept");
    }
}

#[test]
fn a_fit_comes_back_from_its_file() {
    let options = ModelOptions { family: Arc::new(Poisson), ..ModelOptions::default() };
    let model = model("count ~ x + (1 | g) + (1 | h)", options);
    let fit = fit_eb(&model, &EbOptions::default(), &Monitor::default()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    fit.save(folder.path().join("fit")).unwrap();
    let Loaded::Eb(again) = load(folder.path().join("fit")).unwrap() else { panic!() };
    assert_eq!(sampled(&fit), sampled(&again));
    assert!(matches!(fit.save(folder.path().join("no/fit")), Err(Error::Io { .. })));
}

#[test]
fn a_users_family_is_refused() {
    let family = Arc::new(specimens::Impostor(|mean, random| random.poisson(mean)));
    let options = ModelOptions { family, ..ModelOptions::default() };
    let refused = to_bytes(Subject::Model(&model("count ~ x", options)), "");
    assert!(matches!(refused, Err(Error::Input(text)) if text.contains("cannot hold its code")));
}

/// Copies of `value` that each have one wrong index or length, with where that is.
fn spoilt(value: &Value) -> Vec<(String, Value)> {
    let here = |all: Vec<Value>| all.into_iter().map(|value| (String::new(), value)).collect();
    match value {
        Value::Integer(n) => here(vec![0.into(), (i128::from(*n) + 1).into(), u64::MAX.into()]),
        Value::Bytes(bytes) if bytes.len() >= 8 => here(vec![bytes[8..].into()]),
        Value::Array(items) if !items.is_empty() => {
            let mut all: Vec<_> = here(vec![items[1..].into()]);
            for k in [0, items.len() - 1] {
                all.extend(spoilt(&items[k]).into_iter().map(|(place, item)| {
                    let mut items = items.clone();
                    items[k] = item;
                    (format!("[{k}]{place}"), items.into())
                }));
            }
            all
        }
        Value::Map(fields) => (0..fields.len())
            .flat_map(|k| spoilt(&fields[k].1).into_iter().map(move |found| (k, found)))
            .map(|(k, (place, field))| {
                let mut fields = fields.clone();
                fields[k].1 = field;
                (format!(".{}{place}", fields[k].0.as_text().unwrap()), fields.into())
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn ask_everything(loaded: &Loaded) {
    let posterior = match loaded {
        Loaded::Eb(fit) => {
            _ = (fit.inflation(0.95), fit.upper_level());
            fit.posterior()
        }
        Loaded::Vi(fit) => fit.posterior(),
        Loaded::Fb(fit) => fit.posterior(),
        Loaded::Model(_) => return,
    };
    let options = PredictOptions { outcome: Some("real".into()), ..PredictOptions::default() };
    _ = (posterior.coef("mu", 0.95), posterior.scales("mu", 0.95), posterior.smooths("mu", 0.95));
    _ = (posterior.correlations("mu", 0.95), posterior.groups(Some("g"), None, "mu", 0.95));
    _ = posterior.predict(None, &options, &Monitor::default());
    _ = posterior.predict(Some(&specimens::frame(5)), &options, &Monitor::default());
}

#[test]
fn a_wrong_index_or_length_under_a_right_checksum_never_panics() {
    let [one, two] =
        ["real ~ s(x, k=4) + z + b(z) + (1 | g) + (1 | h:cell)", "real + other ~ z + (1 + z | g)"]
            .map(|formula| model(formula, ModelOptions::default()));
    let eb = fit_eb(&one, &EbOptions::default(), &Monitor::default()).unwrap();
    let options = FbOptions { chains: 1, draws: 10, ..FbOptions::default() };
    let fb = fit_fb(&two, &options, &Monitor::default()).unwrap();
    let (mut refused, mut panicked) = (0, Vec::new());
    for subject in [Subject::Eb(&eb), Subject::Fb(&fb)] {
        for (place, value) in spoilt(&file::unseal(&to_bytes(subject, "").unwrap()).unwrap()) {
            let open = || from_bytes(&file::seal(&value)).map(|(fit, _)| ask_everything(&fit));
            match catch_unwind(AssertUnwindSafe(open)) {
                Ok(result) => refused += usize::from(matches!(result, Err(Error::Input(_)))),
                Err(_) => panicked.push(place),
            }
        }
    }
    assert!(refused > 200 && panicked.is_empty(), "{refused} {panicked:#?}");
}
