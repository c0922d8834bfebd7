//! Sorts the summands of a formula into outcomes, a, b, W and group terms.

use super::algebra::{Algebra, NO_INTERCEPT, Sum};
use super::calls::{DEGREES, SPLINE_SIZES, expression, only_argument, whole_number};
use super::expr::Step;
use super::syntax::{Argument, Fault, Node, Shape};
use super::term::Form;
use super::{Basis, Expr, Formula, GroupTerm, Modulated, Net, Term};
use crate::Error;
use crate::limits::COLUMNS;

pub(super) fn formula(left: Option<&Node<'_>>, right: &Node<'_>) -> Result<Formula, Fault> {
    let outcomes = left.map(outcomes).transpose()?.unwrap_or_default();
    let mut formula = Formula { outcomes, ..Formula::default() };
    let mut algebra = Algebra::default();
    let mut additive = Sum::default();
    for (subtracted, node) in right.summands() {
        match &node.shape {
            Shape::Call(part @ ("a" | "b"), arguments) if !subtracted => {
                let terms = some_terms(&mut algebra, only_argument(node, part, arguments)?)?;
                let list = if *part == "a" { &mut additive.terms } else { &mut formula.multiplied };
                list.extend(terms);
            }
            Shape::Call("W", arguments) if !subtracted => {
                formula.modulated.push(modulated(&mut algebra, node, arguments)?);
            }
            Shape::Call("net", arguments) if !subtracted => {
                let net = network(&mut algebra, node, arguments)?;
                additive.terms.extend(net.inputs.iter().cloned());
                if formula.network.replace(net).is_some() {
                    return Err(node.fault("a slot has one net(); give it all the inputs"));
                }
            }
            Shape::Brackets(inner) if !subtracted => match &inner.shape {
                Shape::Chain(effects, bars) if bars[0].0.starts_with('|') => {
                    add_groups(&mut formula.groups, &mut algebra, effects, bars)?;
                }
                _ => algebra.include(&mut additive, false, node)?,
            },
            _ => algebra.include(&mut additive, subtracted, node)?,
        }
        if additive.no_intercept {
            return Err(node.fault(NO_INTERCEPT));
        }
    }
    formula.additive = by_order(algebra.distinct(additive.terms, right)?);
    formula.multiplied = by_order(algebra.distinct(formula.multiplied, right)?);
    match formula
        .network
        .iter()
        .flat_map(|net| &net.inputs)
        .find(|term| !formula.additive.contains(term))
    {
        Some(term) => {
            Err(right.fault(format!("{term} is an input of net(), so it cannot be removed")))
        }
        None => Ok(formula),
    }
}

/// Main effects first, then pairs, and so on: contrasts depend on what came before a term.
fn by_order(mut terms: Vec<Term>) -> Vec<Term> {
    terms.sort_by_key(|term| term.variables.len());
    terms
}

fn outcomes(left: &Node<'_>) -> Result<Vec<Expr>, Fault> {
    let mut outcomes: Vec<Expr> = Vec::new();
    for (subtracted, node) in left.summands() {
        if subtracted || !matches!(node.shape, Shape::Name(_) | Shape::Call(..)) {
            return Err(node.fault(
                "an outcome is a column or a function of columns; arithmetic goes inside I(), \
                 as in I(y / n)",
            ));
        }
        let outcome = expression(node)?;
        if outcome.steps.iter().any(|step| matches!(step, Step::Standardise { .. })) {
            return Err(node.fault(
                "scale() and center() cannot be used in an outcome; the default priors already \
                 follow its units",
            ));
        }
        if outcomes.iter().any(|earlier| earlier.name == outcome.name) {
            return Err(node.fault(format!("the outcome {outcome} is listed twice")));
        }
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

fn some_terms(algebra: &mut Algebra, node: &Node<'_>) -> Result<Vec<Term>, Fault> {
    let terms = algebra.terms(node)?;
    if terms.is_empty() { Err(node.fault("expected at least one column")) } else { Ok(terms) }
}

fn modulated(
    algebra: &mut Algebra,
    call: &Node<'_>,
    arguments: &[Argument<'_>],
) -> Result<Modulated, Fault> {
    let misuse = || {
        call.fault(
            "W() takes terms and at most one option, as in W(x + z, degree=2), W(x, df=5) or \
             W(x, k=8)",
        )
    };
    let [Argument { keyword: None, value: terms }, options @ ..] = arguments else {
        return Err(misuse());
    };
    let basis = match options {
        [] => Basis::Polynomial { degree: 1 },
        [Argument { keyword: Some(keyword), value }] => match *keyword {
            "degree" => Basis::Polynomial { degree: whole_number(value, keyword, DEGREES)? },
            "df" => Basis::Spline { df: whole_number(value, keyword, SPLINE_SIZES)? },
            "k" => Basis::Penalised { df: whole_number(value, keyword, SPLINE_SIZES)? },
            _ => return Err(value.fault(Error::unknown("option", keyword, ["degree", "df", "k"]))),
        },
        _ => return Err(misuse()),
    };
    let terms = by_order(some_terms(algebra, terms)?);
    if terms.iter().any(Term::has_smooth) {
        return Err(call.fault("s() cannot be used in W(); for a penalised W, write W(x, k=8)"));
    }
    Ok(Modulated { terms, basis })
}

fn network(
    algebra: &mut Algebra,
    call: &Node<'_>,
    arguments: &[Argument<'_>],
) -> Result<Net, Fault> {
    let (mut inputs, mut hidden) = (Vec::new(), None);
    for Argument { keyword, value } in arguments {
        match *keyword {
            None => inputs.extend(some_terms(algebra, value)?),
            Some("hidden") if hidden.is_none() => {
                let layers = match &value.shape {
                    Shape::List(items) => &items[..],
                    _ => std::slice::from_ref(value),
                };
                hidden = Some(
                    layers
                        .iter()
                        .map(|units| whole_number(units, "a layer's size", Net::UNITS))
                        .collect::<Result<_, _>>()?,
                );
            }
            Some("hidden") => return Err(value.fault("hidden is given twice")),
            Some(key) => return Err(value.fault(Error::unknown("option", key, ["hidden"]))),
        }
    }
    let net =
        Net { inputs: algebra.distinct(inputs, call)?, hidden: hidden.unwrap_or(vec![32, 32]) };
    if net.inputs.is_empty() || net.inputs.iter().any(Term::has_smooth) || !Net::admits(&net.hidden)
    {
        return Err(call.fault(format!("net() takes columns, and the sizes of at most {} layers, as in net(x, z, hidden=[32, 32])", Net::MOST_LAYERS)));
    }
    Ok(net)
}

fn add_groups(
    groups: &mut Vec<GroupTerm>,
    algebra: &mut Algebra,
    effects: &Node<'_>,
    bars: &[(&str, Node<'_>)],
) -> Result<(), Fault> {
    let [(bar, grouping)] = bars else {
        return Err(effects.fault("a group term has one bar; for nested groups write (1 | a/b)"));
    };
    let Sum { terms, no_intercept } = algebra.sum(effects)?;
    if no_intercept && terms.is_empty() {
        return Err(effects.fault("this group term has neither an intercept nor a slope"));
    }
    if terms.iter().any(Term::has_smooth) {
        return Err(effects.fault(
            "s() cannot be used in a group term; for a curve in each group, write g + s(x, by=g)",
        ));
    }
    let slopes = by_order(terms);
    for term in some_terms(algebra, grouping)? {
        let factors = term.variables.into_iter().map(|variable| match variable.form {
            Form::Column(name) | Form::Categorical(name) => Ok(name),
            _ => Err(grouping.fault("groups are given by columns, as in g, a:b or a/b")),
        });
        let group = GroupTerm {
            factors: factors.collect::<Result<_, _>>()?,
            intercept: !no_intercept,
            slopes: slopes.clone(),
            correlated: *bar == "|",
        };
        if !groups.contains(&group) {
            groups.push(group);
        }
        if groups.iter().map(|group| 1 + group.slopes.len()).sum::<usize>() > COLUMNS {
            return Err(grouping.fault("the formula expands to too many group terms"));
        }
    }
    Ok(())
}
