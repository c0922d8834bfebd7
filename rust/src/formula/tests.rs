use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::frame::{Factor, Frame};

fn spelt(terms: &[Term]) -> String {
    terms.iter().map(Term::to_string).collect::<Vec<_>>().join(" + ")
}

fn sample() -> Frame<'static> {
    let x: Vec<f64> = (0..12).map(|row| f64::from(row * row % 17) + 0.1 * f64::from(row)).collect();
    Frame::new()
        .with("x", x)
        .and_then(|frame| frame.with("z", (1..=12).collect::<Vec<i64>>()))
        .and_then(|frame| frame.with("f", Factor::from_strings(&["red", "blue", "grey"].repeat(4))))
        .unwrap()
}

pub(super) fn learn(text: &str, frame: &Frame<'_>) -> Result<(Coding, Vec<Vec<f64>>)> {
    let rows: Vec<u32> = (0..frame.rows() as u32).collect();
    Coding::learn(&Formula::parse(text)?.additive, frame, &rows, None)
}

#[track_caller]
pub(super) fn assert_refused<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "expected {expected:?} in: {message}");
}

#[test]
fn operators_expand_to_terms() {
    for (text, terms) in [
        ("y ~ 1", ""),
        ("y ~ 1 + a*b + c", "a + b + c + a:b"),
        ("y ~ (a + b + c)**2 - c:a", "a + b + c + a:b + b:c"),
        ("y ~ (a + b)^2", "a + b + a:b"),
        ("y ~ (a + b)/c", "a + b + a:b:c"),
        ("~ a(x + z) + x - z", "x"),
        ("x:z + z:x + x:x", "x + x:z"),
        ("y ~ `odd name` + größe + आयु + Sepal.Length", "odd name + größe + आयु + Sepal.Length"),
        ("y ~ I((x^2)/(1+`a b`)) + bs(x,df=4)", "I(x ** 2 / (1 + `a b`)) + bs(x, df=4)"),
    ] {
        assert_eq!(spelt(&Formula::parse(text).unwrap().additive), terms, "{text}");
    }
}

#[test]
fn each_part_is_sorted_into_its_place() {
    let text = "log(y) + v ~ x + b(x + z) + W(z) + W(u, df=4) + (x || g/h) + (0 + t | k)";
    let formula = Formula::parse(text).unwrap();
    let outcomes: Vec<_> = formula.outcomes.iter().map(Expr::as_column).collect();
    assert_eq!(outcomes, [None, Some("v")]);
    assert_eq!(spelt(&formula.multiplied), "x + z");
    let bases: Vec<Basis> = formula.modulated.iter().map(|part| part.basis).collect();
    assert_eq!(bases, [Basis::Polynomial { degree: 1 }, Basis::Spline { df: 4 }]);
    let describe =
        |g: &GroupTerm| (g.factors.join(":"), g.intercept, spelt(&g.slopes), g.correlated);
    let expected = [("g", true, "x", false), ("g:h", true, "x", false), ("k", false, "t", true)];
    assert_eq!(
        formula.groups.iter().map(describe).collect::<Vec<_>>(),
        expected.map(|(g, intercept, slopes, bar)| (g.into(), intercept, slopes.into(), bar))
    );
    assert_eq!(formula.columns(), ["y", "v", "x", "z", "u", "t", "g", "h", "k"]);
}

#[test]
fn mistakes_are_named() {
    for (text, expected) in [
        ("y ~ x + lgo(z)", "did you mean \"log\"?\n    y ~ x + lgo(z)\n            ^"),
        ("é ~ x z", "goes in backticks\n    é ~ x z\n          ^"),
        ("y ~ np.log(x)", "did you mean \"log\""),
        ("y ~ W(x, degre=2)", "did you mean \"degree\""),
        ("y ~ W(x, df=2)", "from 3 to"),
        ("y ~ W(x, 2)", "degree=2"),
        ("y ~ bs(x, knots=3)", "unknown option \"knots\""),
        ("y ~ x:net(z)", "net() must be added to the right side"),
        ("y ~ 0 + x", "theta_ref"),
        ("y ~ x - 1", "theta_ref"),
        ("y ~ -1 + x", "theta_ref"),
        ("y ~ b(0 + x)", "theta_ref"),
        ("y ~ offset(log(x))", "offset=\"x\""),
        ("cbind(k, n - k) ~ x", "trials="),
        ("y ~ .", "write their names"),
        ("y ~ age - aeg", "cannot remove an unknown term \"aeg\""),
        ("y ~ x**2", "I(x**2)"),
        ("y ~ 2 * x", "inside I()"),
        ("y ~ (1 + x):z", "cannot be part of an interaction"),
        ("y ~ b(x):z", "on its own"),
        ("y ~ x + 1 | g", "goes in brackets"),
        ("y ~ (1 | log(g))", "groups are given by columns"),
        ("y ~ (0 | g)", "neither"),
        ("y ~ log(poly(x, 2))", "several columns"),
        ("y / n ~ x", "I(y / n)"),
        ("scale(y) ~ x", "cannot be used in an outcome"),
        ("y + y ~ x", "twice"),
        ("y ~ (x + z", "closing bracket"),
        ("y ~ `x", "closing backtick"),
        ("y ~ x +", "expected a column"),
        ("", "expected a column"),
    ] {
        assert_refused(Formula::parse(text), expected);
    }
}

#[test]
fn large_formulas_are_refused_or_handled_without_recursion() {
    let joined = |count: usize, sign: &str| {
        (0..count).map(|index| format!("x{index}")).collect::<Vec<_>>().join(sign)
    };
    for opening in ["(", "-", "log(", "x**"] {
        assert_refused(Formula::parse(&opening.repeat(20_000)), "more than 32 deep");
    }
    assert_refused(Formula::parse(&"x+".repeat(FORMULA_BYTES)), "limit");
    assert_refused(Formula::parse(&joined(40, "*")), "at most 8 variables");
    assert_refused(Formula::parse(&format!("({})**4", joined(40, "+"))), "more than 5000 terms");
    assert_refused(Formula::parse(&format!("({})**2", joined(4000, "+"))), "too many terms");
    assert_eq!(Formula::parse(&joined(4000, "+")).unwrap().additive.len(), 4000);
    let (_, columns) = learn(&format!("I(z{})", "+z".repeat(9999)), &sample()).unwrap();
    assert_eq!(columns[0][0], 10_000.0);
}

#[test]
fn one_new_row_gets_the_columns_it_had_at_the_fit() {
    let frame = sample();
    let text = "scale(x) * f + poly(center(z), 3) + bs(log(z), df=5) + I(scale(x)**2)";
    let (coding, columns) = learn(text, &frame).unwrap();
    assert_eq!(coding.term_columns(), [0..1, 1..3, 3..6, 6..11, 11..12, 12..14]);
    assert_eq!(coding.columns(), ["x", "f", "z"]);
    for row in 0..12 {
        let expected: Vec<Vec<f64>> = columns.iter().map(|c| vec![c[row as usize]]).collect();
        assert_eq!(coding.apply(&frame, &[row]).unwrap(), expected);
    }
}

#[test]
fn a_spline_carries_on_beyond_the_fitted_range() {
    // Without inner knots the last function is ((z - 1) / 11)^3.
    let (coding, _) = learn("bs(z, df=3)", &sample()).unwrap();
    let new = Frame::new().with("z", vec![23.0, -10.0]).unwrap();
    let last = &coding.apply(&new, &[0, 1]).unwrap()[2];
    assert!((last[0] - 8.0).abs() < 1e-12 && (last[1] + 1.0).abs() < 1e-12, "{last:?}");
}

#[test]
fn without_an_intercept_a_factor_keeps_every_level() {
    let terms = [Term::column("f")];
    let (coding, _) = Coding::learn_without_intercept(&terms, &sample(), &[0, 1, 2], None).unwrap();
    assert_eq!(coding.names(), ["f[blue]", "f[grey]", "f[red]"]);
}

#[test]
fn data_that_cannot_be_coded_are_named() {
    let frame = sample();
    let (coding, _) = learn("f", &frame).unwrap();
    let green = Frame::new().with("f", &["red", "green"][..]).unwrap();
    assert_refused(coding.apply(&green, &[0, 1]), "column \"f\" has \"green\" in 1 row");
    assert_refused(learn("log(x)", &frame), "log(x) is not finite in 1 row (at position 0)");
    assert_refused(learn("log(f)", &frame), "must hold numbers");
    assert_refused(learn("poly(z, 12)", &frame), "needs 13 distinct values");
    assert_refused(learn("scale(0 * z)", &frame), "needs 2 distinct values");
    assert_refused(Coding::learn(&[Term::column("f")], &frame, &[0, 3], None), "one level");
    assert_refused(Coding::learn(&[Term::column("x")], &frame, &[0], Some(&[])), "0 weights");
    let wide = Frame::new().with("id", (0..6000).collect::<Vec<i64>>()).unwrap();
    assert_refused(learn("C(id)", &wide), "needs 5999 columns");
}

fn token_soup() -> impl Strategy<Value = String> {
    let tokens = "x z f 0 1 2 1e999 .5 . ~ + + - * ** ^ / : | || ( ( ) ) , = ` é log( I( C( a( b( \
                  W( poly( bs( s( k= by= scale( df= degree=";
    let token = prop::sample::select(tokens.split(' ').collect::<Vec<_>>());
    prop::collection::vec(token, 0..16).prop_map(|tokens| tokens.concat())
}

/// Random tokens seldom parse, so this reaches the later stages with well-formed text.
fn well_formed() -> impl Strategy<Value = String> {
    let leaf = prop::sample::select(vec!["x", "z", "f", "1", "2"]).prop_map(String::from);
    leaf.prop_recursive(4, 16, 2, |inner| {
        let sign = prop::sample::select(vec!["+", "-", "*", ":", "/", "**", "|", ","]);
        let call = prop::sample::select(vec!["", "I", "log", "scale", "C", "poly", "s", "b", "W"]);
        prop_oneof![
            (inner.clone(), sign, inner.clone()).prop_map(|(x, sign, y)| format!("{x}{sign}{y}")),
            (call, inner).prop_map(|(call, x)| format!("{call}({x})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_causes_a_panic(text in prop_oneof![any::<String>(), token_soup(), well_formed()]) {
        if let Ok((coding, columns)) = learn(&text, &sample()) {
            prop_assert_eq!(coding.names().len(), columns.len());
            prop_assert!(columns.iter().flatten().all(|value| value.is_finite()));
        }
    }
}
