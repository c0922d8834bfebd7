//! Expands `+ - : * / **` into a list of terms (Wilkinson and Rogers 1973).

use rustc_hash::FxHashMap;

use super::Term;
use super::calls::{self, DOT, whole_number};
use super::syntax::{Fault, Node, Shape};
use crate::Error;
use crate::limits::{COLUMNS, INTERACTION};

/// The most terms handled on the way to the result, which bounds the time for any text.
const MOST_WORK: usize = 500_000;

pub(super) const NO_INTERCEPT: &str = "the intercept cannot be removed: the population reference \
    theta_ref is always in the model, so leave out \"0 +\" and \"- 1\"";

/// A sum of terms, which may still hold repeats.
#[derive(Default)]
pub(super) struct Sum {
    pub terms: Vec<Term>,
    /// Set by `0` or `- 1`, cleared by `1`.
    pub no_intercept: bool,
}

#[derive(Default)]
pub(super) struct Algebra {
    work: usize,
}

impl Algebra {
    /// The distinct terms of `node`, in the order written.
    pub fn terms(&mut self, node: &Node<'_>) -> Result<Vec<Term>, Fault> {
        let sum = self.sum(node)?;
        if sum.no_intercept {
            return Err(node.fault(NO_INTERCEPT));
        }
        Ok(sum.terms)
    }

    pub fn sum(&mut self, node: &Node<'_>) -> Result<Sum, Fault> {
        let mut sum = Sum::default();
        for (subtracted, summand) in node.summands() {
            self.include(&mut sum, subtracted, summand)?;
        }
        sum.terms = self.distinct(sum.terms, node)?;
        Ok(sum)
    }

    /// Adds `node` to the sum, or takes it away.
    pub fn include(&mut self, sum: &mut Sum, remove: bool, node: &Node<'_>) -> Result<(), Fault> {
        match node.shape {
            Shape::Number(1.0, _) => sum.no_intercept = remove,
            Shape::Number(0.0, _) => sum.no_intercept = !remove,
            _ if remove => {
                for term in self.product(node)? {
                    self.spend(sum.terms.len(), node)?;
                    if !sum.terms.contains(&term) {
                        let names: Vec<String> = sum.terms.iter().map(Term::to_string).collect();
                        let names = names.iter().map(String::as_str);
                        let unknown = Error::unknown("term", &term.to_string(), names);
                        return Err(node.fault(format!("cannot remove an {unknown}")));
                    }
                    sum.terms.retain(|kept| *kept != term);
                }
            }
            _ => sum.terms.extend(self.product(node)?),
        }
        Ok(())
    }

    /// Keeps the first of each set of equal terms.
    pub fn distinct(&mut self, terms: Vec<Term>, node: &Node<'_>) -> Result<Vec<Term>, Fault> {
        self.spend(terms.len(), node)?;
        let mut seen = FxHashMap::default();
        let mut first = Vec::with_capacity(terms.len());
        for term in &terms {
            let earlier = seen.insert(term.key(), term);
            if term.has_smooth() && earlier.is_some_and(|earlier| earlier != term) {
                return Err(node.fault(format!("{term} is written twice, with different k")));
            }
            first.push(earlier.is_none());
        }
        if seen.len() > COLUMNS {
            return Err(node.fault(format!("this expands to more than {COLUMNS} terms")));
        }
        Ok(terms.into_iter().zip(first).filter_map(|(term, first)| first.then_some(term)).collect())
    }

    fn product(&mut self, node: &Node<'_>) -> Result<Vec<Term>, Fault> {
        match &node.shape {
            Shape::Name(name) => Ok(vec![Term::column(name)]),
            Shape::Call(function, arguments) => {
                Ok(vec![Term { variables: vec![calls::variable(node, function, arguments)?] }])
            }
            Shape::Brackets(inner) => self.terms(inner),
            Shape::Power(base, exponent) => self.power(base, exponent),
            Shape::Chain(first, rest) => {
                if matches!(rest[0].0, "|" | "||") {
                    return Err(node.fault(
                        "a group term goes in brackets and is added to the right side on its \
                         own, as in y ~ x + (1 | g)",
                    ));
                }
                let start = self.operand(first)?;
                rest.iter().try_fold(start, |left, (sign, next)| self.combine(left, sign, next))
            }
            Shape::Dot => Err(node.fault(DOT)),
            Shape::Number(..) | Shape::Negative(_) | Shape::List(_) => Err(node.fault(
                "expected a term; arithmetic goes inside I(), as in I(2 * x), and a name that \
                 starts with a digit goes in backticks",
            )),
        }
    }

    /// Like a product, but an intercept inside it would be lost, so it is refused.
    fn operand(&mut self, node: &Node<'_>) -> Result<Vec<Term>, Fault> {
        if let Shape::Brackets(inner) = &node.shape {
            let number = |(_, part): &(bool, &Node<'_>)| matches!(part.shape, Shape::Number(..));
            if let Some((_, part)) = inner.summands().into_iter().find(number) {
                return Err(part.fault("a number cannot be part of an interaction"));
            }
        }
        self.product(node)
    }

    fn combine(
        &mut self,
        mut left: Vec<Term>,
        sign: &str,
        node: &Node<'_>,
    ) -> Result<Vec<Term>, Fault> {
        let right = self.operand(node)?;
        match sign {
            ":" => left = self.interact(&left, &right, node)?,
            "*" => {
                let products = self.interact(&left, &right, node)?;
                left.extend(right.into_iter().chain(products));
            }
            // Nesting: the right side varies within every variable on the left at once.
            _ => {
                let mut whole = vec![Term { variables: Vec::new() }];
                for term in &left {
                    whole = self.interact(&whole, std::slice::from_ref(term), node)?;
                }
                left.extend(self.interact(&whole, &right, node)?);
            }
        }
        self.distinct(left, node)
    }

    fn power(&mut self, base: &Node<'_>, exponent: &Node<'_>) -> Result<Vec<Term>, Fault> {
        let terms = self.operand(base)?;
        if terms.len() < 2 {
            return Err(base.fault(
                "** crosses terms, as in (a + b)**2; for a power write I(x**2) or poly(x, 2)",
            ));
        }
        let mut crossed = terms.clone();
        for _ in 1..whole_number(exponent, "the power of a sum of terms", [1, INTERACTION])? {
            let products = self.interact(&crossed, &terms, base)?;
            crossed = self.distinct(products, base)?;
        }
        Ok(crossed)
    }

    fn interact(
        &mut self,
        left: &[Term],
        right: &[Term],
        node: &Node<'_>,
    ) -> Result<Vec<Term>, Fault> {
        self.spend(left.len() * right.len(), node)?;
        let products: Vec<Term> =
            left.iter().flat_map(|one| right.iter().map(|other| one.times(other))).collect();
        if products.iter().any(|term| term.variables.len() > INTERACTION) {
            return Err(
                node.fault(format!("an interaction can join at most {INTERACTION} variables"))
            );
        }
        if products.iter().any(|term| term.variables.len() > 1 && term.has_smooth()) {
            return Err(node.fault(
                "s() cannot be part of an interaction; for a curve that varies with z, write \
                 s(x, by=z)",
            ));
        }
        Ok(products)
    }

    fn spend(&mut self, work: usize, node: &Node<'_>) -> Result<(), Fault> {
        self.work += work;
        if self.work > MOST_WORK {
            return Err(node.fault("the formula expands to too many terms"));
        }
        Ok(())
    }
}
