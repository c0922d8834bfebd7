//! Decides which factors of a term drop their first level, so that no column is redundant.
//!
//! A factor's indicators span a constant plus its contrasts. So a term spans one piece for each
//! subset of its factors, and needs only the pieces that no earlier term has given. The rule and
//! the order of the result are those of patsy and formulaic, whose columns the tests compare.

use rustc_hash::FxHashSet;

/// A block of columns. Each bit stands for one of the term's variables, by position.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece {
    pub present: u32,
    /// The factors that drop their first level.
    pub reduced: u32,
}

/// The pieces given so far, each as a sorted list of variables.
pub(super) struct Span(FxHashSet<Vec<usize>>);

impl Span {
    pub fn new(intercept: bool) -> Self {
        Self(intercept.then(Vec::new).into_iter().collect())
    }

    /// What a term adds. Each of its `variables` is a number that names it, and whether it is a
    /// factor.
    pub fn extend(&mut self, variables: &[(usize, bool)]) -> Vec<Piece> {
        let mut pieces = vec![Piece { present: 0, reduced: 0 }];
        for (position, &(_, is_factor)) in variables.iter().enumerate() {
            let bit = 1 << position;
            let choices = |piece: Piece| {
                let reduced = piece.reduced | if is_factor { bit } else { 0 };
                [Some(Piece { present: piece.present | bit, reduced }), is_factor.then_some(piece)]
            };
            pieces = pieces.into_iter().flat_map(choices).flatten().collect();
        }
        pieces.retain(|piece| {
            let mut members: Vec<usize> = piece.positions().map(|at| variables[at].0).collect();
            members.sort_unstable();
            self.0.insert(members)
        });
        merge(pieces)
    }
}

impl Piece {
    pub fn positions(self) -> impl Iterator<Item = usize> {
        (0..u32::BITS as usize).filter(move |position| self.present >> position & 1 == 1)
    }

    /// The two pieces as one, if this is `smaller` times the contrasts of one more factor.
    fn absorb(self, smaller: Self) -> Option<Self> {
        let extra = self.present ^ smaller.present;
        let fits = extra.is_power_of_two()
            && self.reduced & extra != 0
            && self.reduced ^ extra == smaller.reduced;
        fits.then_some(Self { present: self.present, reduced: smaller.reduced })
    }
}

fn merge(mut pieces: Vec<Piece>) -> Vec<Piece> {
    pieces.sort_by_key(|piece| piece.present.count_ones());
    let mut merged: Vec<Piece> = Vec::new();
    for piece in pieces {
        let absorb = |(index, &smaller)| Some((index, piece.absorb(smaller)?));
        if let Some((index, both)) = merged.iter().enumerate().find_map(absorb) {
            merged.remove(index);
            merged.push(both);
            merged = merge(merged);
        } else {
            merged.push(piece);
        }
    }
    merged
}
