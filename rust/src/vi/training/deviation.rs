//! The function that a network is trained as, and its derivatives by back-propagation:
//!
//! ```text
//! a(x) + (b(x) - mean b) t + x' V (h(t) - h(0)),    h(t) = tanh(w t + c),
//! ```
//!
//! where t is the anchor's distance from the model's, a and b are linear in the last hidden layer, and
//! the mean is over the minibatch.

use nalgebra::DMatrix;

use crate::math::random::Random;
use crate::model::basis::tanh_jet;
use crate::model::network::hidden_layer;

/// The first slope w and shift c of each unit of the hypernetwork.
const HYPER: [[f64; 2]; 4] = [[0.3, 0.0], [1.0, -1.0], [1.0, 0.0], [1.0, 1.0]];

/// Of each weight's normal prior.
const PRECISION: f64 = 2.0;

/// The hidden layers, and then the heads of a and b, each unit's w and c, and V.
#[derive(Clone)]
pub(super) struct Weights(pub Vec<DMatrix<f64>>);

/// What a forward pass leaves for the backward one.
pub(super) struct Pass {
    /// The function, and its derivative in t.
    pub values: Vec<f64>,
    pub slopes: Vec<f64>,
    /// The inputs, and each hidden layer; and each hidden layer's derivatives.
    layers: Vec<DMatrix<f64>>,
    gates: Vec<DMatrix<f64>>,
    /// x' V, h(t) - h(0), and the derivative of tanh at t.
    loadings: DMatrix<f64>,
    units: DMatrix<f64>,
    bends: DMatrix<f64>,
}

impl Weights {
    /// Random hidden layers, and a function that is zero.
    pub fn new(inputs: usize, hidden: &[usize], random: &mut Random) -> Self {
        let (mut all, mut before) = (Vec::new(), inputs);
        for &units in hidden {
            let sd = (2.0 / (before + 1) as f64).sqrt();
            all.push(DMatrix::from_fn(before + 1, units, |_, _| sd * random.normal()));
            before = units;
        }
        let hyper = DMatrix::from_column_slice(2, HYPER.len(), HYPER.as_flattened());
        all.extend([DMatrix::zeros(before + 1, 2), hyper, DMatrix::zeros(inputs, HYPER.len())]);
        Self(all)
    }

    /// One network whose hidden layers are those of all the `members`, and whose heads give the sum of
    /// theirs, up to a constant. Its hypernetwork is the mean of theirs.
    pub fn side_by_side(members: &[&Self]) -> Self {
        let (count, depth) = (members.len(), members[0].0.len() - 3);
        let joined = |(layer, first): (usize, &DMatrix<f64>)| {
            if layer > depth {
                return members.iter().map(|member| &member.0[layer]).sum::<DMatrix<f64>>()
                    / count as f64;
            }
            let (before, units) = (first.nrows() - 1, first.ncols());
            // The members share their inputs and their heads.
            let [down, across] = [(layer > 0, before), (layer < depth, units)]
                .map(|(own, size)| usize::from(own) * size);
            let mut all =
                DMatrix::zeros(before + (count - 1) * down + 1, units + (count - 1) * across);
            for (k, member) in members.iter().enumerate() {
                all.view_mut((k * down, k * across), (before, units))
                    .copy_from(&member.0[layer].rows(0, before));
                all.view_mut((all.nrows() - 1, k * across), (1, units))
                    .copy_from(&member.0[layer].row(before));
            }
            all
        };
        Self(members[0].0.iter().enumerate().map(joined).collect())
    }

    pub fn parts(&self) -> (&[DMatrix<f64>], [&DMatrix<f64>; 3]) {
        let (trunk, rest) = self.0.split_at(self.0.len() - 3);
        (trunk, [&rest[0], &rest[1], &rest[2]])
    }

    /// Adds a `share` of the derivatives of the weights' log prior. The hypernetwork's own units have
    /// none, since it would flatten them into a line.
    pub fn add_prior(&self, share: f64, gradients: &mut [DMatrix<f64>]) {
        let all =
            gradients.iter_mut().zip(&self.0).enumerate().filter(|(k, _)| k + 2 != self.0.len());
        all.for_each(|(_, (gradient, weights))| *gradient -= weights * (share * PRECISION));
    }

    /// `inputs` end with a column of ones.
    pub fn forward(&self, inputs: DMatrix<f64>, t: &[f64]) -> Pass {
        let (trunk, [heads, hyper, mixing]) = self.parts();
        let loadings = inputs.columns(0, mixing.nrows()) * mixing;
        let (mut layers, mut gates) = (vec![inputs], Vec::new());
        for weights in trunk {
            let [values, slopes] = hidden_layer(&layers[layers.len() - 1], weights);
            layers.push(values);
            gates.push(slopes);
        }
        let outputs = &layers[trunk.len()] * heads;
        let mut slopes: Vec<f64> =
            outputs.column(1).add_scalar(-outputs.column(1).mean()).data.into();
        let mut values: Vec<f64> =
            (0..t.len()).map(|row| outputs[row] + slopes[row] * t[row]).collect();
        let (mut units, mut bends) = (loadings.clone(), loadings.clone());
        for (k, unit) in hyper.column_iter().enumerate() {
            let origin = tanh_jet(unit[1])[0];
            for (row, t) in t.iter().enumerate() {
                let [value, bend, ..] = tanh_jet(unit[0] * t + unit[1]);
                (units[(row, k)], bends[(row, k)]) = (value - origin, bend);
                values[row] += loadings[(row, k)] * (value - origin);
                slopes[row] += loadings[(row, k)] * bend * unit[0];
            }
        }
        Pass { values, slopes, layers, gates, loadings, units, bends }
    }

    /// The derivatives in the weights of the sum of the function's values, each times its score.
    pub fn backward(&self, pass: &Pass, t: &[f64], scores: &[f64]) -> Vec<DMatrix<f64>> {
        let ((trunk, [heads, hyper, mixing]), rows) = (self.parts(), scores.len());
        let scored = |values: &DMatrix<f64>| values.map_with_location(|row, _, x| x * scores[row]);
        let by_mixing = pass.layers[0].columns(0, mixing.nrows()).transpose() * scored(&pass.units);
        let pulls = scored(&pass.loadings);
        let by_hyper = hyper.map_with_location(|which, k, _| {
            let origin = tanh_jet(hyper[(1, k)])[1];
            let rate = |row: usize| match which {
                0 => pass.bends[(row, k)] * t[row],
                _ => pass.bends[(row, k)] - origin,
            };
            (0..rows).map(|row| pulls[(row, k)] * rate(row)).sum()
        });
        let mean = crate::math::vector::dot(scores, t) / rows as f64;
        let mut errors = DMatrix::from_fn(rows, 2, |row, head| match head {
            0 => scores[row],
            _ => scores[row] * t[row] - mean,
        });
        let mut all = vec![by_mixing, by_hyper];
        for (depth, weights) in
            trunk.iter().chain([heads]).enumerate().collect::<Vec<_>>().into_iter().rev()
        {
            all.push(pass.layers[depth].transpose() * &errors);
            if let Some(gates) = depth.checked_sub(1).map(|below| &pass.gates[below]) {
                errors = (errors * weights.rows(0, gates.ncols()).transpose()).component_mul(gates);
            }
        }
        all.reverse();
        all
    }
}

#[test]
fn the_networks_gradients_match_finite_differences() {
    use crate::specimens::assert_gradient;

    let mut random = Random::new(1, 0);
    let mut weights = Weights::new(3, &[7, 6], &mut random);
    weights.0.iter_mut().flatten().for_each(|weight| *weight += 0.5 * random.normal());
    let inputs = DMatrix::from_fn(9, 3, |_, _| random.normal()).insert_column(3, 1.0);
    let [t, scores] = [(); 2].map(|()| (0..9).map(|_| random.normal()).collect::<Vec<f64>>());
    let total = |weights: &Weights, t: &[f64]| {
        crate::math::vector::dot(&weights.forward(inputs.clone(), t).values, &scores)
    };
    let pass = weights.forward(inputs.clone(), &t);
    for (k, gradient) in weights.backward(&pass, &t, &scores).iter().enumerate() {
        assert_gradient(
            &format!("matrix {k}"),
            weights.0[k].as_slice(),
            gradient.as_slice(),
            |moved| {
                let mut weights = weights.clone();
                weights.0[k].copy_from_slice(moved);
                total(&weights, &t)
            },
        );
    }
    let by_t: Vec<f64> =
        pass.slopes.iter().zip(&scores).map(|(slope, score)| slope * score).collect();
    assert_gradient("t", &t, &by_t, |moved| total(&weights, moved));
}
