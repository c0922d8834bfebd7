//! The network of a `net()` term. Once it is trained, its last hidden layer gives columns of a and of
//! b, and the hidden layer of its hypernetwork gives W's basis. Their coefficients are like any others.

use std::ops::Range;

use nalgebra::DMatrix;

use super::basis::Basis;
use super::predictor::{Columns, Curve, Design, Shape, Smooth};
use super::priors::JointPrior;
use super::{Kind, Model, Parameter, Part, Units};
use crate::math::elementary::exp;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::BLOCK;
use crate::{Error, Result, parallel};

/// The networks that are trained for one term. A trained layer has the units of them all.
pub(crate) const MEMBERS: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Network {
    pub name: String,
    /// Its inputs, among the additive columns.
    pub inputs: Vec<usize>,
    pub hidden: Vec<usize>,
    /// Empty until it is trained. Each has a row for each unit before it, and then the biases. The
    /// last is linear, and has first a row for each input too.
    pub layers: Vec<DMatrix<f64>>,
    /// How many of its outputs are columns of b. They come after those of a.
    pub multiplied: usize,
}

/// Replaces each z by z / (1 + e^-z), and gives the derivative of that.
#[apply(vectorised)]
fn activate(values: &mut [f64], slopes: &mut [f64]) {
    for (value, slope) in values.iter_mut().zip(slopes) {
        let gate = 1.0 / (1.0 + exp(-*value));
        *value *= gate;
        *slope = gate + *value * (1.0 - gate);
    }
}

/// A hidden layer's values and a column of ones, and the derivatives of its activation.
pub(crate) fn hidden_layer(before: &DMatrix<f64>, weights: &DMatrix<f64>) -> [DMatrix<f64>; 2] {
    let (rows, units) = (before.nrows(), weights.ncols());
    let (mut values, mut slopes) =
        (DMatrix::repeat(rows, units + 1, 1.0), DMatrix::zeros(rows, units));
    values.columns_mut(0, units).gemm(1.0, before, weights, 0.0);
    activate(values.as_mut_slice(), slopes.as_mut_slice());
    [values, slopes]
}

impl Network {
    /// The inputs in some rows of the `additive` columns, and a column of ones.
    pub fn gather(&self, additive: &[Vec<f64>], rows: &[usize]) -> DMatrix<f64> {
        let input = |row: usize, k: usize| {
            self.inputs.get(k).map_or(1.0, |&column| additive[column][rows[row]])
        };
        DMatrix::from_fn(rows.len(), self.inputs.len() + 1, input)
    }

    /// What the last layer reads in those rows, after the `trunk` of hidden layers.
    pub fn features(
        &self,
        trunk: &[DMatrix<f64>],
        additive: &[Vec<f64>],
        rows: &[usize],
    ) -> DMatrix<f64> {
        let inputs = self.gather(additive, rows);
        let top = trunk.iter().fold(inputs.clone(), |before, weights| {
            let [values, _] = hidden_layer(&before, weights);
            values
        });
        let all = inputs.as_slice()[..rows.len() * self.inputs.len()].iter().chain(&top);
        DMatrix::from_iterator(rows.len(), self.inputs.len() + top.ncols(), all.copied())
    }

    /// Appends its columns to a design that has all the others.
    pub fn extend(&self, design: &mut Design) {
        let Some((last, trunk)) = self.layers.split_last() else { return };
        let count = design.additive[self.inputs[0]].len();
        let blocks = parallel::map((0..count).step_by(BLOCK), |first| {
            // Whole blocks keep a row's arithmetic the same, however many others there are.
            let rows: Vec<usize> = (first..first + BLOCK).map(|row| row.min(count - 1)).collect();
            self.features(trunk, &design.additive, &rows) * last
        });
        let column = |k: usize| -> Vec<f64> {
            blocks
                .iter()
                .flat_map(|block| &block.as_slice()[k * BLOCK..][..BLOCK])
                .take(count)
                .copied()
                .collect()
        };
        let additive = last.ncols() - self.multiplied;
        design.varying.extend((additive..last.ncols()).map(column));
        if self.multiplied > 0 {
            design.varying.extend(self.inputs.iter().map(|&k| design.additive[k].clone()));
        }
        design.additive.extend((0..additive).map(column));
    }

    /// The numbers of its additive and its varying columns.
    pub fn widths(&self) -> [usize; 2] {
        let additive =
            self.layers.last().map_or(0, |last| last.ncols().saturating_sub(self.multiplied));
        [additive, if self.multiplied > 0 { self.multiplied + self.inputs.len() } else { 0 }]
    }

    /// Whether its parts fit together, in a predictor with this many other additive columns.
    pub fn is_sound(&self, additive: usize) -> bool {
        let is_whole = |(last, trunk): (&DMatrix<f64>, &[DMatrix<f64>])| {
            let units = trunk.iter().try_fold(self.inputs.len(), |before, layer| {
                (layer.nrows() == before + 1).then_some(layer.ncols())
            });
            units.is_some_and(|units| self.inputs.len() + units + 1 == last.nrows())
                && self.multiplied <= last.ncols()
        };
        !self.inputs.is_empty()
            && self.inputs.iter().all(|&column| column < additive)
            && crate::formula::Net::admits(&self.hidden)
            && self.layers.split_last().map_or(self.multiplied == 0, is_whole)
    }
}

impl Model {
    /// An error that names any `net()` term, for a `task` that cannot take one.
    pub(crate) fn refuse_networks(&self, task: &str) -> Result<()> {
        match self.predictors.iter().find_map(|predictor| predictor.network.as_ref()) {
            Some(Network { name, .. }) => {
                Err(Error::Input(format!("{task} cannot take {name}: fit the model with fit_vi")))
            }
            None => Ok(()),
        }
    }

    /// Gives the predictor `index` its `trained` network, with the `basis` of W if it has anchors.
    pub(crate) fn adopt_network(
        &mut self,
        index: usize,
        trained: Network,
        basis: Option<Basis>,
    ) -> Result<()> {
        let ([additive, varying], name) = (trained.widths(), trained.name.as_str());
        let first = self.predictors[index].additive_parameters().end;
        self.add_penalised(index, (format!("a({name})"), Part::Additive), first..first + additive);
        self.predictors[index].additive.units.extend(vec![Units::SAME; additive]);
        if let Some(basis) = basis {
            let line = Basis::Powers { origin: self.predictors[index].anchor, powers: 1..=1 };
            let parts = [
                (Part::Multiplied, line, trained.multiplied),
                (Part::Modulated, basis, trained.inputs.len()),
            ];
            for (part, basis, columns) in parts {
                let (first, each) = (self.predictors[index].parameters.end, basis.len());
                let name = format!("{}({name})", part.letter());
                self.add_penalised(index, (name, part), first..first + columns * each);
                let curve = |k| Curve {
                    basis: basis.clone(),
                    parameters: first + k * each..first + (k + 1) * each,
                    partner: None,
                };
                self.predictors[index].curves.extend((0..columns).map(curve));
            }
            let units = vec![Units::SAME; varying];
            self.predictors[index].varying.push(Columns { units, ..Columns::default() });
        }
        trained.extend(&mut self.designs[index]);
        self.predictors[index].network = Some(trained);
        self.prior = JointPrior::assign(self)?;
        Ok(())
    }

    /// Inserts coefficients of the predictor `owner` at `places`, with a learned scale of their own.
    fn add_penalised(&mut self, owner: usize, (name, part): (String, Part), places: Range<usize>) {
        let (end, predictor) = (self.predictors[owner].parameters.end, &self.predictors[owner]);
        let parameter = |name: String, table, kind| Parameter {
            label: predictor.label(table, &[&name]),
            name,
            kind,
            predictor: owner,
            units: predictor.units_of(part),
        };
        let coefficient = |k| parameter(format!("{name}[{k}]"), "coef", Kind::Coefficient(part));
        let coefficients: Vec<Parameter> = (1..=places.len()).map(coefficient).collect();
        self.parameters.push(parameter(name.clone(), "scale", Kind::Smoothness));
        self.parameters.splice(places.start..places.start, coefficients);
        self.make_room(&places);
        let predictor = &mut self.predictors[owner];
        predictor.parameters.end = end + places.len();
        predictor.smooths.push(Smooth {
            name,
            parameters: places.clone(),
            penalised: places,
            scale: self.parameters.len() - 1,
            shape: Shape::Network,
        });
    }

    /// Moves every index of a parameter past the new ones at `places`.
    fn make_room(&mut self, places: &Range<usize>) {
        let one =
            |index: &mut usize| *index += if *index >= places.start { places.len() } else { 0 };
        let all = |range: &mut Range<usize>| {
            let length = range.len();
            one(&mut range.start);
            range.end = range.start + length;
        };
        self.effects.iter_mut().for_each(|effect| one(&mut effect.scale));
        self.clusters.iter_mut().for_each(|cluster| all(&mut cluster.angles));
        for predictor in &mut self.predictors {
            all(&mut predictor.parameters);
            for Curve { parameters, partner, .. } in &mut predictor.curves {
                all(parameters);
                partner.iter_mut().for_each(one);
            }
            for Smooth { parameters, penalised, scale, shape, .. } in &mut predictor.smooths {
                [parameters, penalised].into_iter().for_each(all);
                one(scale);
                if let Shape::Columns { first, .. } = shape {
                    one(first);
                }
            }
        }
    }
}
