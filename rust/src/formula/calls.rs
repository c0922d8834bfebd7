//! The functions that a formula may call, and the arithmetic inside them.

use super::expr::{Expr, Function, Operator, Step};
use super::syntax::{Argument, Fault, Node, Shape, is_plain_name};
use super::term::{Form, SmoothForm, Variable};
use crate::Error;
use crate::frame::Label;

pub(super) const DEGREES: [usize; 2] = [1, 20];
pub(super) const SPLINE_SIZES: [usize; 2] = [3, 200];

const ELEMENTWISE: [(&str, Option<Step>); 10] = [
    ("I", None),
    ("log", Some(Step::Apply(Function::Log))),
    ("log1p", Some(Step::Apply(Function::Log1p))),
    ("log2", Some(Step::Apply(Function::Log2))),
    ("log10", Some(Step::Apply(Function::Log10))),
    ("sqrt", Some(Step::Apply(Function::Sqrt))),
    ("exp", Some(Step::Apply(Function::Exp))),
    ("abs", Some(Step::Apply(Function::Abs))),
    ("scale", Some(Step::Standardise { divide: true })),
    ("center", Some(Step::Standardise { divide: false })),
];

/// The variable that a call such as `log(x)`, `C(f)` or `bs(x, df=5)` stands for.
pub(super) fn variable(
    call: &Node<'_>,
    function: &str,
    arguments: &[Argument<'_>],
) -> Result<Variable, Fault> {
    let form = match function {
        "C" => match only_argument(call, function, arguments)? {
            Node { shape: Shape::Name(name), .. } => Form::Categorical((*name).to_owned()),
            other => return Err(other.fault("C() takes the name of a column")),
        },
        "poly" => {
            let (expr, degree) = sized(call, arguments, "degree", DEGREES, "poly(x, 2)")?;
            Form::Polynomial(expr, degree)
        }
        "bs" => {
            let (expr, df) = sized(call, arguments, "df", SPLINE_SIZES, "bs(x, df=5)")?;
            Form::Spline(expr, df)
        }
        "s" => return smooth(call, arguments),
        _ => Form::Numeric(expression(call)?),
    };
    Ok(Variable { name: spelling(call), form })
}

/// The name leaves out `k`, which says how finely the curve is drawn and not what it is.
fn smooth(call: &Node<'_>, arguments: &[Argument<'_>]) -> Result<Variable, Fault> {
    const USAGE: &str = "s() takes one column and then named options, as in s(x, k=10, by=z)";
    let [Argument { keyword: None, value: argument }, options @ ..] = arguments else {
        return Err(call.fault(USAGE));
    };
    let mut form = SmoothForm { argument: expression(argument)?, rank: None, by: None };
    let mut name = format!("s({}", spelling(argument));
    for Argument { keyword, value } in options {
        match *keyword {
            Some("k") if form.rank.is_none() => {
                form.rank = Some(whole_number(value, "k", SPLINE_SIZES)?);
            }
            Some("by") if form.by.is_none() => {
                form.by = Some(Box::new(by_variable(value)?));
                name = format!("{name}, by={}", spelling(value));
            }
            Some(key @ ("k" | "by")) => return Err(value.fault(format!("{key} is given twice"))),
            Some(key) => return Err(value.fault(Error::unknown("option", key, ["k", "by"]))),
            None => return Err(value.fault(USAGE)),
        }
    }
    Ok(Variable { name: name + ")", form: Form::Smooth(form) })
}

fn by_variable(node: &Node<'_>) -> Result<Variable, Fault> {
    match &node.shape {
        Shape::Name(name) => Ok(Variable::column(name)),
        Shape::Call("C", arguments) => variable(node, "C", arguments),
        _ => Ok(Variable { name: spelling(node), form: Form::Numeric(expression(node)?) }),
    }
}

pub(super) fn expression(node: &Node<'_>) -> Result<Expr, Fault> {
    if let Shape::Name(name) = node.shape {
        return Ok(Expr::column(name));
    }
    let mut expr = Expr { name: spelling(node), steps: Vec::new() };
    compile(node, &mut expr.steps)?;
    if expr.columns().next().is_none() {
        return Err(node.fault(format!("{expr} is a constant: it uses no column")));
    }
    Ok(expr)
}

pub(super) fn only_argument<'n, 'a>(
    call: &Node<'_>,
    function: &str,
    arguments: &'n [Argument<'a>],
) -> Result<&'n Node<'a>, Fault> {
    match arguments {
        [Argument { keyword: None, value }] => Ok(value),
        _ => Err(call.fault(format!("{function}() takes one argument and no options"))),
    }
}

pub(super) fn whole_number(
    node: &Node<'_>,
    what: &str,
    [least, most]: [usize; 2],
) -> Result<usize, Fault> {
    match node.shape {
        Shape::Number(value, true) if (least..=most).contains(&(value as usize)) => {
            Ok(value as usize)
        }
        _ => Err(node.fault(format!("{what} must be a whole number from {least} to {most}"))),
    }
}

/// The arguments of a basis: an expression, then a size with or without its keyword.
fn sized(
    call: &Node<'_>,
    arguments: &[Argument<'_>],
    option: &str,
    limits: [usize; 2],
    example: &str,
) -> Result<(Expr, usize), Fault> {
    for Argument { keyword, value } in arguments {
        if let Some(keyword) = keyword.filter(|keyword| *keyword != option) {
            return Err(value.fault(Error::unknown("option", keyword, [option])));
        }
    }
    match arguments {
        [Argument { keyword: None, value }, size] => {
            Ok((expression(value)?, whole_number(&size.value, option, limits)?))
        }
        _ => Err(call.fault(format!("expected a column and its {option}, as in {example}"))),
    }
}

fn compile(node: &Node<'_>, steps: &mut Vec<Step>) -> Result<(), Fault> {
    match &node.shape {
        Shape::Name(name) => steps.push(Step::Column((*name).to_owned())),
        Shape::Number(value, _) => steps.push(Step::Constant(*value)),
        Shape::Dot => return Err(node.fault(DOT)),
        Shape::List(_) => return Err(node.fault("a list has no meaning in arithmetic")),
        Shape::Brackets(inner) => compile(inner, steps)?,
        Shape::Negative(inner) => {
            compile(inner, steps)?;
            steps.push(Step::Apply(Function::Negate));
        }
        Shape::Power(base, exponent) => {
            compile(base, steps)?;
            compile(exponent, steps)?;
            steps.push(Step::Combine(Operator::Power));
        }
        Shape::Chain(first, rest) => {
            compile(first, steps)?;
            for (sign, operand) in rest {
                compile(operand, steps)?;
                steps.push(Step::Combine(match *sign {
                    "+" => Operator::Add,
                    "-" => Operator::Subtract,
                    "*" => Operator::Multiply,
                    "/" => Operator::Divide,
                    _ => return Err(operand.fault(format!("{sign} has no meaning in arithmetic"))),
                }));
            }
        }
        Shape::Call(function, arguments) => {
            let known = ELEMENTWISE.iter().find(|(name, _)| name == function);
            let (_, step) = known.ok_or_else(|| node.fault(refusal(function)))?;
            compile(only_argument(node, function, arguments)?, steps)?;
            steps.extend(step.clone());
        }
    }
    Ok(())
}

pub(super) const DOT: &str =
    "\".\" for all other columns is not supported; write their names, as in x1 + x2";

/// Why `function` cannot be used where a number is needed.
fn refusal(function: &str) -> String {
    let advice = match function {
        "a" | "b" | "W" => "must be added to the right side on its own, as in y ~ x + b(x) + W(z)",
        "C" | "poly" | "bs" | "s" => {
            "gives several columns, so it cannot be an outcome or an argument"
        }
        "net" => "must be added to the right side on its own, as in y ~ net(x, z) + (1 | g)",
        "offset" => "is not a term; name the column in the model's option, as in offset=\"x\"",
        "cbind" => {
            "is not supported; write successes ~ ... with trials=\"n\" for binomial counts, or \
             y1 + y2 ~ ... for several outcomes"
        }
        "factor" | "as.factor" => "is written C() here",
        _ => {
            let known = ELEMENTWISE.iter().map(|(name, _)| *name);
            let known = known.chain(["C", "poly", "bs", "s", "a", "b", "W", "net"]);
            let name = function.strip_prefix("np.").unwrap_or(function);
            return match known.clone().find(|known| *known == name) {
                Some(name) => format!("unknown function {function:?}; did you mean {name:?}?"),
                None => Error::unknown("function", function, known).to_string(),
            };
        }
    };
    format!("{function}() {advice}")
}

/// The text with regular spacing, so that a column's name does not depend on how it was typed.
fn spelling(node: &Node<'_>) -> String {
    match &node.shape {
        Shape::Name(name) if is_plain_name(name) && name.trim() == *name => (*name).to_owned(),
        Shape::Name(name) => format!("`{name}`"),
        Shape::Number(value, true) => value.to_string(),
        Shape::Number(value, false) => Label::Float(*value).to_string(),
        Shape::Dot => ".".to_owned(),
        Shape::List(items) => {
            format!("[{}]", items.iter().map(spelling).collect::<Vec<_>>().join(", "))
        }
        Shape::Brackets(inner) => spelling(inner),
        Shape::Negative(inner) => format!("-{}", operand(inner, SIGN)),
        Shape::Power(base, exponent) => {
            format!("{} ** {}", operand(base, ATOM), operand(exponent, POWER))
        }
        Shape::Chain(first, rest) => {
            let level = tightness(node);
            let rest =
                rest.iter().map(|(sign, next)| format!(" {sign} {}", operand(next, level + 1)));
            operand(first, level) + &rest.collect::<String>()
        }
        Shape::Call(function, arguments) => {
            let spell = |Argument { keyword, value }: &Argument<'_>| match keyword {
                Some(keyword) => format!("{keyword}={}", spelling(value)),
                None => spelling(value),
            };
            format!("{function}({})", arguments.iter().map(spell).collect::<Vec<_>>().join(", "))
        }
    }
}

const SUM: u8 = 0;
const PRODUCT: u8 = 1;
const SIGN: u8 = 2;
const POWER: u8 = 3;
const ATOM: u8 = 4;

fn tightness(node: &Node<'_>) -> u8 {
    match &node.shape {
        Shape::Brackets(inner) => tightness(inner),
        Shape::Chain(_, rest) if matches!(rest[0].0, "*" | "/") => PRODUCT,
        Shape::Chain(..) => SUM,
        Shape::Negative(_) => SIGN,
        Shape::Power(..) => POWER,
        _ => ATOM,
    }
}

/// The spelling, in brackets if it binds less tightly than `needed`.
fn operand(node: &Node<'_>, needed: u8) -> String {
    if tightness(node) < needed { format!("({})", spelling(node)) } else { spelling(node) }
}
