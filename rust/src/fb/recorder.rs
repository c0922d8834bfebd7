//! Stores the draws of parallel streams by parameter.

use crate::math::pages::zeros;
use crate::model::Model;
use crate::{Result, parallel};

/// Draws are held back until there are this many, so that each write fills whole cache lines.
const DRAWS_IN_A_WRITE: usize = 16;

/// Draws, one stream's after another.
pub(crate) struct Run<R> {
    /// In standard units.
    pub parameters: Vec<Vec<f64>>,
    /// As they are reported, one entry of their vector after another.
    pub effects: Vec<f64>,
    pub reports: Vec<R>,
}

/// Takes one stream's draws.
pub(crate) struct Recorder<'a> {
    model: &'a Model,
    /// One for each parameter, and then each effect.
    columns: Vec<&'a mut [f64]>,
    held: Vec<f64>,
    written: usize,
}

impl Recorder<'_> {
    pub fn push(&mut self, (parameters, effects): (&[f64], &[f64])) {
        self.held.extend(parameters);
        for effect in 0..self.model.effects.len() {
            let (units, reference) = self.model.effect_units(effect);
            let origin = units.to_user(reference.map_or(0.0, |index| parameters[index]));
            let own = &effects[self.model.strata().range(effect)];
            self.held.extend(own.iter().map(|u| origin + units.scale * u));
        }
        if self.held.len() == DRAWS_IN_A_WRITE * self.columns.len() {
            self.write();
        }
    }

    fn write(&mut self) {
        let width = self.columns.len();
        for (k, column) in self.columns.iter_mut().enumerate() {
            let rows = column[self.written..].iter_mut().zip(self.held.chunks_exact(width));
            rows.for_each(|(out, row)| *out = row[k]);
        }
        self.written += self.held.len() / width;
        self.held.clear();
    }
}

/// Calls `work` with each stream's number and a recorder, to which it gives that many `draws`.
pub(crate) fn record<R: Send>(
    model: &Model,
    (streams, draws): (usize, usize),
    work: impl Fn(usize, &mut Recorder) -> Result<R> + Sync,
) -> Result<Run<R>> {
    let count = streams * draws;
    let mut parameters = vec![vec![0.0; count]; model.parameters.len()];
    let mut effects = zeros(count * model.strata().size());
    let mut by_stream: Vec<Vec<&mut [f64]>> = (0..streams).map(|_| Vec::new()).collect();
    for column in parameters.iter_mut().map(Vec::as_mut_slice).chain(effects.chunks_mut(count)) {
        by_stream.iter_mut().zip(column.chunks_mut(draws)).for_each(|(all, part)| all.push(part));
    }
    let reports = parallel::map_outer(by_stream.into_iter().enumerate(), |(index, columns)| {
        let mut recorder = Recorder { model, columns, held: Vec::new(), written: 0 };
        work(index, &mut recorder).inspect(|_| recorder.write())
    });
    Ok(Run { reports: reports.into_iter().collect::<Result<_>>()?, parameters, effects })
}
