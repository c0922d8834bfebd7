//! Calibration by simulation, of the methods and of the sampler.

use pyo3::prelude::*;
use robbins::Note;
use robbins::calibrate::{Average, CalibrationOptions, Failure, Replication, Score};

use crate::fits::EbFit;
use crate::model::{Model, notes_to_python};
use crate::runtime::{Job, LONG};
use crate::tables::{Matrix, matrix};

/// The replicates, the draws of each chain, and the seed.
type Sizes = (usize, usize, u64);
/// Each failed replicate with its message, and the notes.
type Remarks = (Vec<(usize, String)>, Vec<(String, String)>);
/// Each row's quantity and procedure, and its figures.
type Scores<'py> = (Vec<String>, Vec<&'static str>, Matrix<'py>);
/// Each quantity's name, ranks and p-value.
type Ranks = Vec<(String, Vec<usize>, f64)>;
/// The corrected p-value, whether it passed, and the same in a sentence.
type Verdict = (f64, bool, String);

fn replication((replicates, draws, seed): Sizes) -> Replication {
    Replication { replicates, draws, seed }
}

fn remarks(failures: &[Failure], notes: &[Note]) -> Remarks {
    let failures = failures.iter().map(|one| (one.replicate, one.error.to_string()));
    (failures.collect(), notes_to_python(notes))
}

fn figures(score: &Score) -> [f64; 10] {
    let excess = score.excess_risk.unwrap_or(Average { mean: f64::NAN, error: f64::NAN });
    let all = [score.bias, score.risk, score.coverage, score.width, excess];
    std::array::from_fn(|k| [all[k / 2].mean, all[k / 2].error][k % 2])
}

#[pyfunction]
pub fn calibrate<'py>(
    py: Python<'py>,
    eb: &EbFit,
    sizes: Sizes,
    options: (String, bool, f64),
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Scores<'py>, Remarks)> {
    let (replication, (effects, fb, level)) = (replication(sizes), options);
    let job = Job { threads, size: LONG, progress: progress.as_ref() };
    let result = job.run(py, |monitor| {
        let options = CalibrationOptions { replication, effects: effects.parse()?, fb, level };
        robbins::calibrate(&eb.fit, &options, monitor)
    })?;
    let (quantities, procedures) =
        result.scores.iter().map(|one| (one.quantity.clone(), one.procedure.name())).unzip();
    let values = matrix(py, result.scores.iter().map(figures));
    Ok(((quantities, procedures, values), remarks(&result.failures, &result.notes)))
}

#[pyfunction]
pub fn calibrate_sampler(
    py: Python<'_>,
    model: &Model,
    sizes: Sizes,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
) -> PyResult<(Ranks, Verdict, Remarks)> {
    let replication = replication(sizes);
    let job = Job { threads, size: LONG, progress: progress.as_ref() };
    let result =
        job.run(py, |monitor| robbins::calibrate_sampler(&model.0, &replication, monitor))?;
    let ranks = result.quantities.into_iter().map(|one| (one.quantity, one.ranks, one.p_value));
    let verdict = (result.p_value, result.passed, result.verdict);
    Ok((ranks.collect(), verdict, remarks(&result.failures, &result.notes)))
}
