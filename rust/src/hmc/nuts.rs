//! The multinomial no-U-turn sampler (Hoffman and Gelman 2014; Betancourt 2017, appendix A).
//!
//! The trajectory doubles in a random direction until it turns back or diverges. Both are judged
//! on each subtree alone, with no reference to the starting point, so every state of the final
//! trajectory would have built that same trajectory.

use std::mem::swap;

use super::leapfrog::{Leapfrog, Phase, Point};
use super::{DIVERGENT_ENERGY, Density, Dynamics, Transition, metropolis};
use crate::Result;
use crate::math::simd::{LANES, apply, vectorised};
use crate::parallel::Monitor;

const MOST_DOUBLINGS: usize = 10;

/// The storage for a trajectory.
#[derive(Debug)]
pub(super) struct Tree {
    /// The end of the trajectory that is not being extended.
    back: Phase,
    /// The trajectory so far, then the finished parts of its extension, longest first.
    spans: Vec<Span>,
    initial_energy: f64,
    steps: u32,
    acceptance_sum: f64,
}

/// Whether a span may grow further.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Open,
    Turned,
    Diverged,
}

impl Tree {
    pub fn new(dimension: usize) -> Self {
        Self {
            back: Phase::new(dimension),
            spans: (0..=MOST_DOUBLINGS).map(|_| Span::new(dimension)).collect(),
            initial_energy: 0.0,
            steps: 0,
            acceptance_sum: 0.0,
        }
    }

    /// Builds a trajectory through `front`, and moves `point` to a draw from its states.
    pub fn transition(
        &mut self,
        dynamics: &mut Dynamics<impl Density>,
        front: &mut Phase,
        point: &mut Point,
        monitor: &Monitor,
    ) -> Result<Transition> {
        self.back.copy_from(front);
        self.spans[0].start(front);
        (self.initial_energy, self.steps, self.acceptance_sum) = (front.energy, 0, 0.0);
        let mut leapfrog = Leapfrog::new(dynamics.step_size);
        let mut outcome = Outcome::Open;
        for depth in 0..MOST_DOUBLINGS {
            if dynamics.random.uniform() < 0.5 {
                leapfrog = leapfrog.reversed();
                swap(front, &mut self.back);
                let whole = &mut self.spans[0];
                swap(&mut whole.first_momentum, &mut whole.last_momentum);
            }
            outcome = self.extend(depth, leapfrog, dynamics, front, monitor)?;
            if outcome == Outcome::Open {
                outcome = self.join(1, dynamics.random.uniform());
            }
            if outcome != Outcome::Open {
                break;
            }
        }
        swap(point, &mut self.spans[0].proposal);
        Ok(Transition {
            blocked: false,
            acceptance: self.acceptance_sum / f64::from(self.steps),
            diverged: outcome == Outcome::Diverged,
            steps: self.steps,
            energy: self.spans[0].proposal_energy,
            saturated: outcome == Outcome::Open,
        })
    }

    /// Takes `2^depth` steps and gathers them in `spans[1]`, unless some subtree of them closes.
    fn extend(
        &mut self,
        depth: usize,
        leapfrog: Leapfrog,
        dynamics: &mut Dynamics<impl Density>,
        front: &mut Phase,
        monitor: &Monitor,
    ) -> Result<Outcome> {
        for leaf in 0..1_u32 << depth {
            monitor.check()?;
            leapfrog.advance(front, &mut dynamics.density);
            self.steps += 1;
            if !front.energy.is_finite() {
                return Ok(Outcome::Diverged);
            }
            self.acceptance_sum += metropolis(front.energy - self.initial_energy);
            // The spans count in binary: one waits for each set bit, and each carry is a join.
            let top = 1 + leaf.count_ones() as usize;
            self.spans[top].start(front);
            for carry in 0..leaf.trailing_ones() as usize {
                let outcome = self.join(top - carry, dynamics.random.uniform());
                if outcome != Outcome::Open {
                    return Ok(outcome);
                }
            }
        }
        Ok(Outcome::Open)
    }

    /// Appends `spans[index]` to the span before it, choosing their proposal by `uniform`.
    fn join(&mut self, index: usize, uniform: f64) -> Outcome {
        let (before, after) = self.spans.split_at_mut(index);
        let (old, new) = (&mut before[index - 1], &mut after[0]);
        let gap = (old.log_weight - new.log_weight).abs();
        let log_weight = old.log_weight.max(new.log_weight) + libm::log1p(libm::exp(-gap));
        // The whole trajectory favours its new half, which moves further and is still reversible.
        let rival = if index == 1 { old.log_weight } else { log_weight };
        if uniform < metropolis(rival - new.log_weight) {
            swap(&mut old.proposal, &mut new.proposal);
            old.proposal_energy = new.proposal_energy;
        }
        old.log_weight = log_weight;
        old.append(new)
    }
}

/// What is kept of a run of consecutive states. First and last are in the order of travel.
#[derive(Debug)]
struct Span {
    /// One of the states, drawn by weight.
    proposal: Point,
    proposal_energy: f64,
    /// The log of the sum of `exp(-energy)`.
    log_weight: f64,
    lowest_energy: f64,
    highest_energy: f64,
    first_momentum: Vec<f64>,
    last_momentum: Vec<f64>,
    momentum_sum: Vec<f64>,
}

impl Span {
    fn new(dimension: usize) -> Self {
        Self {
            proposal: Point::new(dimension),
            proposal_energy: 0.0,
            log_weight: 0.0,
            lowest_energy: 0.0,
            highest_energy: 0.0,
            first_momentum: vec![0.0; dimension],
            last_momentum: vec![0.0; dimension],
            momentum_sum: vec![0.0; dimension],
        }
    }

    /// Becomes the span of this one state.
    fn start(&mut self, state: &Phase) {
        self.proposal.copy_from(&state.point);
        self.proposal_energy = state.energy;
        self.log_weight = -state.energy;
        self.lowest_energy = state.energy;
        self.highest_energy = state.energy;
        self.first_momentum.copy_from_slice(&state.momentum);
        self.last_momentum.copy_from_slice(&state.momentum);
        self.momentum_sum.copy_from_slice(&state.momentum);
    }

    /// Takes on the momenta and energies of the span that follows, and judges the two together.
    fn append(&mut self, next: &mut Self) -> Outcome {
        // A span of nearly a whole period looks open from its ends, so each half is also tested
        // with the nearest state of the other.
        let turned = turns(&self.momentum_sum, &next.momentum_sum, self.first(), next.last())
            || turns(&self.momentum_sum, next.first(), self.first(), next.first())
            || turns(self.last(), &next.momentum_sum, self.last(), next.last());
        add(&mut self.momentum_sum, &next.momentum_sum);
        swap(&mut self.last_momentum, &mut next.last_momentum);
        self.lowest_energy = self.lowest_energy.min(next.lowest_energy);
        self.highest_energy = self.highest_energy.max(next.highest_energy);
        if self.highest_energy - self.lowest_energy > DIVERGENT_ENERGY {
            Outcome::Diverged
        } else if turned {
            Outcome::Turned
        } else {
            Outcome::Open
        }
    }

    fn first(&self) -> &[f64] {
        &self.first_momentum
    }

    fn last(&self) -> &[f64] {
        &self.last_momentum
    }
}

/// Whether the `first` or `last` momentum of a run opposes its total, which is `head + tail`.
#[apply(vectorised)]
fn turns(head: &[f64], tail: &[f64], first: &[f64], last: &[f64]) -> bool {
    let (head, head_rest) = head.as_chunks::<LANES>();
    let (tail, tail_rest) = tail.as_chunks::<LANES>();
    let (first, first_rest) = first.as_chunks::<LANES>();
    let (last, last_rest) = last.as_chunks::<LANES>();
    let (mut along_first, mut along_last) = ([0.0; LANES], [0.0; LANES]);
    for (((head, tail), first), last) in head.iter().zip(tail).zip(first).zip(last) {
        for lane in 0..LANES {
            along_first[lane] += (head[lane] + tail[lane]) * first[lane];
            along_last[lane] += (head[lane] + tail[lane]) * last[lane];
        }
    }
    let mut along_first: f64 = along_first.iter().sum();
    let mut along_last: f64 = along_last.iter().sum();
    for (((head, tail), first), last) in
        head_rest.iter().zip(tail_rest).zip(first_rest).zip(last_rest)
    {
        along_first += (head + tail) * first;
        along_last += (head + tail) * last;
    }
    along_first <= 0.0 || along_last <= 0.0
}

#[apply(vectorised)]
fn add(sums: &mut [f64], terms: &[f64]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The outcome of the last join of four states, with these momenta along one axis of nine.
    fn judge(momenta: [f64; 4], axis: usize) -> Outcome {
        let [mut first, mut second, mut third, mut fourth] = momenta.map(|momentum| {
            let (mut state, mut span) = (Phase::new(9), Span::new(9));
            state.momentum[axis] = momentum;
            span.start(&state);
            span
        });
        first.append(&mut second);
        third.append(&mut fourth);
        first.append(&mut third)
    }

    #[test]
    fn a_turn_is_seen_at_either_end_and_on_either_side_of_the_seam() {
        for axis in [0, 8] {
            assert_eq!(judge([1.0; 4], axis), Outcome::Open);
            for backwards in 0..4 {
                let mut momenta = [1.0; 4];
                momenta[backwards] = -0.5;
                assert_eq!(judge(momenta, axis), Outcome::Turned, "state {backwards}");
            }
        }
    }
}
