//! Another link for a family's location, by the chain rule through the family's own predictor.

use std::sync::Arc;

use super::{Buffer, Derivatives, Family, Jet, Link, Order, Rows, Size, Slot, pair};
use crate::error::quoted;
use crate::math::elementary::{exp, ln};
use crate::math::mills::{ROOT_TAU, exp_or_zero, mills};
use crate::math::random::Random;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::BLOCK;
use crate::{Error, Result};

/// `family` with `link` for its location.
pub fn with_link(family: Arc<dyn Family>, link: Link) -> Result<Arc<dyn Family>> {
    let own = family.slots()[0].link;
    if link == own {
        return Ok(family);
    }
    let is_plain = family.range() == own.range() && family.transformed(0.5) == (0.5, 0.0);
    let others: &[(Link, Route)] = match own {
        Link::Logit if is_plain => &[
            (Link::Probit, Route::of::<ProbitToLogit>()),
            (Link::Cloglog, Route::of::<CloglogToLogit>()),
            (Link::Log, Route::of::<LogToLogit>()),
        ],
        Link::Log if is_plain => &[(Link::Identity, Route::of::<IdentityToLog>())],
        Link::Identity if is_plain => &[(Link::Log, Route::of::<LogToIdentity>())],
        _ => &[],
    };
    let Some(&(_, route)) = others.iter().find(|(other, _)| *other == link) else {
        let allowed: Vec<&str> = [own]
            .iter()
            .chain(others.iter().map(|(link, _)| link))
            .map(|link| link.name())
            .collect();
        return Err(Error::Input(format!(
            "the {:?} family cannot take the link {:?}; it takes {}",
            family.name(),
            link.name(),
            quoted(&allowed, allowed.len())
        )));
    };
    let mut slots = family.slots().to_vec();
    slots[0].link = link;
    Ok(Arc::new(Relinked { family, slots, route }))
}

/// The family's own predictor as a function of the new one.
trait Conversion {
    /// The value and three derivatives. Outside the range of mu the value is NaN.
    fn at(eta: f64) -> [f64; 4];
}

struct ProbitToLogit;
struct CloglogToLogit;
struct LogToLogit;
struct IdentityToLog;
struct LogToIdentity;

#[inline(always)]
fn entries(jet: Jet<1>) -> [f64; 4] {
    [jet.value, jet.first(0), jet.second(0, 0), jet.third(0, 0, 0)]
}

impl Conversion for ProbitToLogit {
    #[inline(always)]
    fn at(eta: f64) -> [f64; 4] {
        // The logit is odd in eta, and each tail's derivatives follow from its hazard.
        let (x, sign) = (eta.abs(), 1f64.copysign(eta));
        let (ratio, density) = (mills(x), exp_or_zero(-0.5 * x * x) / ROOT_TAU);
        let bulk = 1.0 - density * ratio;
        let (near, far) = (density / bulk, 1.0 / ratio);
        let (near_slope, far_slope) = (-near * (x + near), far * (far - x));
        [
            sign * (0.5 * x * x + ln(bulk * far * ROOT_TAU)),
            near + far,
            sign * (near_slope + far_slope),
            far_slope * (2.0 * far - x) - far - near_slope * (2.0 * near + x) - near,
        ]
    }
}

impl Conversion for CloglogToLogit {
    #[inline(always)]
    fn at(eta: f64) -> [f64; 4] {
        // Beyond this the cube of the slope would overflow.
        let rate = Jet::variables([eta.clamp(-708.0, 200.0)])[0].exp();
        entries(rate + rate.ln_complement())
    }
}

impl Conversion for LogToLogit {
    #[inline(always)]
    fn at(eta: f64) -> [f64; 4] {
        let [log] = Jet::variables([eta]);
        if eta < 0.0 { entries(log - (-log).ln_complement()) } else { OUTSIDE }
    }
}

impl Conversion for IdentityToLog {
    #[inline(always)]
    fn at(eta: f64) -> [f64; 4] {
        if eta > 0.0 { entries(Jet::variables([eta])[0].ln()) } else { OUTSIDE }
    }
}

impl Conversion for LogToIdentity {
    #[inline(always)]
    fn at(eta: f64) -> [f64; 4] {
        [exp(eta); 4]
    }
}

const OUTSIDE: [f64; 4] = [f64::NAN, 0.0, 0.0, 0.0];

/// A [`Conversion`] for one predictor and for a block.
#[derive(Debug, Clone, Copy)]
struct Route {
    one: fn(f64) -> [f64; 4],
    block: fn(&[f64], &[f64], &mut Buffer, &mut [Buffer; 3]),
}

impl Route {
    fn of<C: Conversion>() -> Self {
        Self { one: C::at, block: convert::<C> }
    }
}

#[apply(vectorised)]
fn convert<C: Conversion>(eta: &[f64], weight: &[f64], own: &mut Buffer, slopes: &mut [Buffer; 3]) {
    for row in 0..eta.len().min(weight.len()).min(BLOCK) {
        let [value, slope, bend, twist] = C::at(eta[row]);
        own.0[row] = value;
        let is_weighted = weight[row] != 0.0;
        slopes[0].0[row] = if is_weighted { slope } else { 0.0 };
        slopes[1].0[row] = if is_weighted { bend } else { 0.0 };
        slopes[2].0[row] = if is_weighted { twist } else { 0.0 };
    }
}

/// Turns derivatives in the family's own predictor into ones in the new predictor. Each order
/// needs the lower ones as they were, so the highest goes first.
#[apply(vectorised)]
fn chain(length: usize, slots: usize, order: Order, slopes: &[Buffer; 3], out: Derivatives) {
    let Derivatives { first, second, third } = out;
    let [slope, bend, twist] = slopes;
    let rows = 0..length.min(BLOCK);
    let reach = match order {
        Order::First => 0,
        Order::Location => 1,
        Order::Full => slots,
    };
    for (a, b) in (0..reach).flat_map(|b| (0..=b).map(move |a| (a, b))) {
        for c in 0..slots {
            let (own, lower) = (&mut third[pair(a, b) * slots + c].0, &second[pair(0, b.max(c))].0);
            match [a, b, c].iter().filter(|&&slot| slot == 0).count() {
                0 => {}
                1 => rows.clone().for_each(|i| own[i] *= slope.0[i]),
                2 => rows.clone().for_each(|i| {
                    own[i] = own[i] * slope.0[i] * slope.0[i] + lower[i] * bend.0[i];
                }),
                _ => rows.clone().for_each(|i| {
                    let inner = own[i] * slope.0[i] * slope.0[i] + 3.0 * lower[i] * bend.0[i];
                    own[i] = inner * slope.0[i] + first[0].0[i] * twist.0[i];
                }),
            }
        }
    }
    let score = &mut first[0].0;
    if order != Order::First {
        for b in 0..slots {
            let own = &mut second[pair(0, b)].0;
            rows.clone().for_each(|i| own[i] *= slope.0[i]);
        }
        let own = &mut second[0].0;
        rows.clone().for_each(|i| own[i] = own[i] * slope.0[i] + score[i] * bend.0[i]);
    }
    rows.for_each(|i| score[i] *= slope.0[i]);
}

#[derive(Debug)]
struct Relinked {
    family: Arc<dyn Family>,
    slots: Vec<Slot>,
    route: Route,
}

/// Calls `work` on a copy of `items`, which is on the stack for all the built-in families.
fn with_copy<T: Clone, R>(items: &[T], work: impl FnOnce(&mut [T]) -> R) -> R {
    match items {
        [a] => work(&mut [a.clone()]),
        [a, b] => work(&mut [a.clone(), b.clone()]),
        [a, b, c] => work(&mut [a.clone(), b.clone(), c.clone()]),
        _ => work(&mut items.to_vec()),
    }
}

impl Relinked {
    /// `work` at the family's own predictors, or `outside` if mu is out of range.
    fn at<R>(&self, eta: &[f64], outside: R, work: impl FnOnce(&[f64]) -> R) -> R {
        with_copy(eta, |own| {
            own[0] = (self.route.one)(eta[0])[0];
            if own[0].is_nan() { outside } else { work(own) }
        })
    }
}

impl Family for Relinked {
    fn lowest_outcome(&self) -> f64 {
        self.family.lowest_outcome()
    }

    fn name(&self) -> &'static str {
        self.family.name()
    }

    fn slots(&self) -> &[Slot] {
        &self.slots
    }

    fn size(&self) -> Size {
        self.family.size()
    }

    fn admits(&self, y: f64, size: f64) -> bool {
        self.family.admits(y, size)
    }

    fn support(&self) -> &'static str {
        self.family.support()
    }

    fn range(&self) -> (f64, f64) {
        self.family.range()
    }

    fn collapse(&self, eta: &[f64]) -> Option<&'static str> {
        self.family.collapse(eta)
    }

    fn constant(&self, y: f64, size: f64) -> f64 {
        self.family.constant(y, size)
    }

    fn evaluate(
        &self,
        rows: Rows,
        eta: &[Buffer],
        order: Order,
        values: &mut Buffer,
        out: Derivatives,
    ) {
        let mut slopes = [const { Buffer::filled(0.0) }; 3];
        with_copy(eta, |own| {
            (self.route.block)(&eta[0], rows.weight, &mut own[0], &mut slopes);
            let inner = Derivatives { first: out.first, second: out.second, third: out.third };
            self.family.evaluate(rows, own, order, values, inner);
            // A density need not read mu at every y, as a hurdle does not at zero.
            for ((value, own), &weight) in values.iter_mut().zip(own[0].iter()).zip(rows.weight) {
                *value = if own.is_nan() & (weight != 0.0) { f64::NAN } else { *value };
            }
        });
        chain(rows.y.len(), self.slots.len(), order, &slopes, out);
    }

    fn moments(&self, size: f64, eta: &[f64]) -> [f64; 2] {
        self.at(eta, [f64::NAN; 2], |own| self.family.moments(size, own))
    }

    fn simulate(&self, size: f64, eta: &[f64], random: &mut Random) -> f64 {
        self.at(eta, f64::NAN, |own| self.family.simulate(size, own, random))
    }

    fn tails(&self, y: f64, size: f64, eta: &[f64]) -> [f64; 2] {
        self.at(eta, [f64::NAN; 2], |own| self.family.tails(y, size, own))
    }
}
