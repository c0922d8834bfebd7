//! Text to a syntax tree, with no meaning attached yet.
//!
//! Terms and arithmetic share one order of operators. From loosest to tightest it is `|` and `||`;
//! `+` and `-`; `*` and `/`; `:`; a sign; `**` (or `^`).

use winnow::ascii::{digit0, digit1};
use winnow::combinator::{
    alt, cut_err, delimited, eof, fail, not, opt, preceded, repeat, separated, terminated,
};
use winnow::error::{ContextError, ErrMode};
use winnow::stream::Location;
use winnow::token::{one_of, take_till, take_while};
use winnow::{LocatingSlice, ModalResult, Parser};

use crate::Error;
use crate::limits::NESTING;

type Input<'a> = LocatingSlice<&'a str>;
type Failure = ContextError<&'static str>;
type Parsed<T> = ModalResult<T, Failure>;

/// A part of the formula and the byte at which it starts.
#[derive(Debug)]
pub(super) struct Node<'a> {
    pub at: usize,
    pub shape: Shape<'a>,
}

#[derive(Debug)]
pub(super) enum Shape<'a> {
    Name(&'a str),
    /// The value, and whether it was written as an integer.
    Number(f64, bool),
    Dot,
    Negative(Box<Node<'a>>),
    Power(Box<Node<'a>>, Box<Node<'a>>),
    /// Operators of one level, applied from the left. Flat, so a long sum is not a deep tree.
    Chain(Box<Node<'a>>, Vec<(&'a str, Node<'a>)>),
    Brackets(Box<Node<'a>>),
    Call(&'a str, Vec<Argument<'a>>),
    /// An option's value, such as `[32, 32]`.
    List(Vec<Node<'a>>),
}

#[derive(Debug)]
pub(super) struct Argument<'a> {
    pub keyword: Option<&'a str>,
    pub value: Node<'a>,
}

/// What is wrong with a formula, and the byte to point at.
#[derive(Debug)]
pub(super) struct Fault {
    at: usize,
    message: String,
}

impl Fault {
    /// The message, above the formula's text with a caret under the place.
    pub fn in_text(self, text: &str) -> Error {
        const REACH: usize = 50;
        let flat = |letter: char| if letter.is_whitespace() { ' ' } else { letter };
        let (before, after) = text.split_at(self.at);
        let skipped = before.chars().count().saturating_sub(REACH);
        let mut shown = String::from(if skipped > 0 { "..." } else { "" });
        shown.extend(before.chars().skip(skipped).map(flat));
        let indent = " ".repeat(shown.chars().count());
        shown.extend(after.chars().take(REACH).map(flat));
        let rest = if after.chars().count() > REACH { "..." } else { "" };
        Error::Input(format!("{}\n    {shown}{rest}\n    {indent}^", self.message))
    }
}

impl<'a> Node<'a> {
    pub fn fault(&self, message: impl ToString) -> Fault {
        Fault { at: self.at, message: message.to_string() }
    }

    /// The operands of a sum, each with whether it is subtracted. Anything else is a sum of one.
    pub fn summands(&self) -> Vec<(bool, &Node<'a>)> {
        match &self.shape {
            Shape::Chain(first, rest) if matches!(rest[0].0, "+" | "-") => {
                let mut summands = first.summands();
                summands.extend(rest.iter().map(|(sign, node)| (*sign == "-", node)));
                summands
            }
            Shape::Negative(inner) => vec![(true, inner)],
            _ => vec![(false, self)],
        }
    }
}

/// The left side, if there is one, and the right side.
pub(super) fn parse(text: &str) -> Result<(Option<Node<'_>>, Node<'_>), Fault> {
    sides.parse(LocatingSlice::new(text)).map_err(|error| Fault {
        at: error.offset(),
        message: error.inner().context().next().map_or("cannot read this", |m| m).to_owned(),
    })
}

/// Whether `name` can be written without backticks.
pub(super) fn is_plain_name(name: &str) -> bool {
    name != "." && plain_name.parse(LocatingSlice::new(name)).is_ok()
}

fn sides<'a>(input: &mut Input<'a>) -> Parsed<(Option<Node<'a>>, Node<'a>)> {
    let side = |input: &mut Input<'a>| chain(input, 0, 0);
    space(input)?;
    let one_sided = opt(token("~")).parse_next(input)?.is_some();
    let first = side(input)?;
    let second =
        if one_sided { None } else { opt(preceded(token("~"), side)).parse_next(input)? };
    let expected = "expected an operator, such as +, or the end of the formula; a name with \
                    spaces or symbols goes in backticks";
    cut_err(eof).context(expected).parse_next(input)?;
    Ok(match second {
        Some(right) => (Some(first), right),
        None => (None, first),
    })
}

fn chain<'a>(input: &mut Input<'a>, level: usize, depth: usize) -> Parsed<Node<'a>> {
    const LEVELS: [[&str; 2]; 4] = [["||", "|"], ["+", "-"], ["*", "/"], [":", ":"]];
    let Some(operators) = LEVELS.get(level) else { return signed(input, depth) };
    let operand = |input: &mut Input<'a>| chain(input, level + 1, depth);
    let first = operand(input)?;
    let rest: Vec<_> = repeat(0.., (alt(operators.map(token)), operand)).parse_next(input)?;
    if rest.is_empty() {
        return Ok(first);
    }
    Ok(Node { at: first.at, shape: Shape::Chain(Box::new(first), rest) })
}

fn signed<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<Node<'a>> {
    if depth > NESTING {
        const { assert!(NESTING == 32) };
        return cut_err(fail).context("the formula is nested more than 32 deep").parse_next(input);
    }
    let at = input.current_token_start();
    let deeper = |input: &mut Input<'a>| signed(input, depth + 1);
    match opt((alt((token("-"), token("+"))), deeper)).parse_next(input)? {
        Some(("-", inner)) => return Ok(Node { at, shape: Shape::Negative(Box::new(inner)) }),
        Some((_, inner)) => return Ok(inner),
        None => {}
    }
    let base = Node { at, shape: atom(input, depth)? };
    Ok(match opt(preceded(alt((token("**"), token("^"))), deeper)).parse_next(input)? {
        Some(exponent) => Node { at, shape: Shape::Power(Box::new(base), Box::new(exponent)) },
        None => base,
    })
}

fn atom<'a>(input: &mut Input<'a>, depth: usize) -> Parsed<Shape<'a>> {
    let inner = |input: &mut Input<'a>| chain(input, 0, depth + 1);
    let close = || cut_err(token(")")).context("expected an operator or a closing bracket");
    let keyword = terminated(plain_name, (token("="), not("=")));
    let end_of_list = cut_err(token("]")).context("expected a comma or a closing square bracket");
    let list = delimited(token("["), separated(1.., inner, token(",")), end_of_list)
        .with_span()
        .map(|(items, span)| Node { at: span.start, shape: Shape::List(items) });
    let argument =
        (opt(keyword), alt((list, inner))).map(|(keyword, value)| Argument { keyword, value });
    let arguments = delimited(token("("), separated(1.., argument, token(",")), close());
    let in_backticks = cut_err(terminated(take_till(1.., '`'), token("`")))
        .context("expected a name and a closing backtick");
    cut_err(alt((
        delimited(token("("), inner, close()).map(|node| Shape::Brackets(Box::new(node))),
        preceded('`', in_backticks).map(Shape::Name),
        number,
        (plain_name, opt(arguments)).map(|call| match call {
            (name, Some(arguments)) => Shape::Call(name, arguments),
            (".", None) => Shape::Dot,
            (name, None) => Shape::Name(name),
        }),
        fail.context("expected a column, a number or an opening bracket"),
    )))
    .parse_next(input)
}

fn number<'a>(input: &mut Input<'a>) -> Parsed<Shape<'a>> {
    let digits = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let exponent = opt((one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1));
    let read = |text: &str| {
        let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
        Some(Shape::Number(value, text.bytes().all(|byte| byte.is_ascii_digit())))
    };
    terminated((digits, exponent).take().verify_map(read), space).parse_next(input)
}

fn plain_name<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    // Combining marks are not alphanumeric, yet many scripts cannot spell a word without them.
    let part = |letter: char| match letter {
        '_' | '.' => true,
        _ if letter.is_ascii() => letter.is_ascii_alphanumeric(),
        _ => !letter.is_whitespace(),
    };
    delimited(not((opt('.'), digit1)), take_while(1.., part), space).parse_next(input)
}

fn token<'a>(text: &'static str) -> impl Parser<Input<'a>, &'a str, ErrMode<Failure>> {
    terminated(text, space)
}

fn space(input: &mut Input<'_>) -> Parsed<()> {
    take_while(0.., char::is_whitespace).void().parse_next(input)
}
