use super::*;

const LINKS: [Link; 5] = [Link::Identity, Link::Log, Link::Logit, Link::Probit, Link::Cloglog];

/// What `evaluate` gives for a block.
struct Block {
    values: Buffer,
    first: Vec<Buffer>,
    second: Vec<Buffer>,
    third: Vec<Buffer>,
}

fn block(family: &dyn Family, rows: Rows, eta: &[Buffer], order: Order) -> Block {
    let slots = eta.len();
    let pairs = if order == Order::First { 0 } else { pair(0, slots) };
    let triples = slots * if order == Order::Full { pairs } else { pairs.min(1) };
    let blank = |count| vec![Buffer::filled(f64::NAN); count];
    let (mut first, mut second, mut third) = (blank(slots), blank(pairs), blank(triples));
    let mut values = Buffer::filled(f64::NAN);
    let out = Derivatives { first: &mut first, second: &mut second, third: &mut third };
    family.evaluate(rows, eta, order, &mut values, out);
    Block { values, first, second, third }
}

/// A block of one row, whose value is the full log density of the outcome.
fn row(family: &dyn Family, y: f64, size: f64, eta: &[f64]) -> Block {
    let (y, jacobian) = family.transformed(y);
    let eta: Vec<Buffer> = eta.iter().map(|&value| Buffer::filled(value)).collect();
    let mut one = block(family, Rows { y: &[y], size: &[size], weight: &[1.0] }, &eta, Order::Full);
    one.values[0] += family.constant(y, size) + jacobian;
    one
}

/// Every family under every link it takes, with a size and at two sets of predictors.
fn catalogue() -> Vec<(Arc<dyn Family>, f64, Vec<f64>)> {
    let mut all = Vec::new();
    for family in built_in().into_iter().chain([Arc::new(KnownErrors) as Arc<dyn Family>]) {
        for family in LINKS.iter().filter_map(|&link| with_link(family.clone(), link).ok()) {
            let size = if family.size() == Size::Unit { 1.0 } else { 9.0 };
            let high = if family.range().1 == 1.0 { 0.7 } else { 3.7 };
            for (mu, second, third) in [(high, 0.9, 2.0), (0.04, -0.4, 2.4)] {
                let mut eta = vec![family.slots()[0].link.apply(mu), second, third];
                eta.truncate(family.slots().len());
                if family.name() == "beta" {
                    eta[1] += 3.0;
                }
                all.push((family.clone(), size, eta));
            }
        }
    }
    all
}

fn assert_near(found: f64, expected: f64, tolerance: f64, context: &impl Debug) {
    let error = (found - expected).abs() / (1.0 + expected.abs());
    assert!(error < tolerance, "{found} is not {expected}: {context:?}");
}

fn check_derivatives(family: &dyn Family, y: f64, size: f64, eta: &[f64]) {
    let (slots, exact) = (eta.len(), row(family, y, size, eta));
    for c in 0..slots {
        let step = 1e-3 * eta[c].abs().clamp(0.1, 1.0);
        let moved = [-2.0, -1.0, 1.0, 2.0].map(|steps| {
            let mut eta = eta.to_vec();
            eta[c] += steps * step;
            row(family, y, size, &eta)
        });
        let check = |exact: &Buffer, lower: &dyn Fn(&Block) -> f64| {
            let [p, q, r, s] = moved.each_ref().map(lower);
            let numeric = (8.0 * (r - q) - (s - p)) / (12.0 * step);
            assert_near(exact[0], numeric, 1e-6, &(family, y, eta, c));
        };
        check(&exact.first[c], &|at| at.values[0]);
        for b in 0..slots {
            check(&exact.second[pair(b, c)], &|at| at.first[b][0]);
            for a in 0..=b {
                check(&exact.third[pair(a, b) * slots + c], &|at| at.second[pair(a, b)][0]);
            }
        }
    }
}

#[test]
fn derivatives_match_finite_differences() {
    for (family, size, eta) in catalogue() {
        for y in [-1.2, 0.0, 0.3, 1.0, 6.0, 23.0].into_iter().filter(|&y| family.admits(y, size)) {
            check_derivatives(&*family, y, size, &eta);
        }
    }
    for eta in [[1.3, -6.0, 0.2], [1.3, -3.0, -3.0], [1.3, 0.5, 12.0]] {
        check_derivatives(&Tweedie, 4.0, 1.0, &eta);
    }
}

#[test]
fn blocks_at_each_order_are_weighted_single_rows() {
    let mut random = Random::new(3, 0);
    for (family, size, centre) in catalogue() {
        let mut eta: Vec<Buffer> = centre.iter().map(|&value| Buffer::filled(value)).collect();
        for slot in &mut eta {
            slot[20..].iter_mut().for_each(|value| *value *= 1.0 + 0.1 * random.uniform());
        }
        let at = |index: usize| -> Vec<f64> { eta.iter().map(|slot| slot[index]).collect() };
        let raw: Vec<f64> = (0..43).map(|i| family.simulate(size, &at(i), &mut random)).collect();
        let y: Vec<f64> = raw.iter().map(|&y| family.transformed(y).0).collect();
        let weight: Vec<f64> = (0..43).map(|index| f64::from(index % 3)).collect();
        let rows = Rows { y: &y, size: &[size; 43], weight: &weight };
        for order in [Order::First, Order::Location, Order::Full] {
            let all = block(&*family, rows, &eta, order);
            for (index, &y) in raw.iter().enumerate() {
                let one = row(&*family, y, size, &at(index));
                let (y, jacobian) = family.transformed(y);
                let value = all.values[index] + (family.constant(y, size) + jacobian);
                assert_eq!(value, one.values[0], "{family:?}");
                let orders =
                    [(&all.first, one.first), (&all.second, one.second), (&all.third, one.third)];
                for (many, one) in orders.iter().flat_map(|(many, one)| many.iter().zip(one)) {
                    assert_near(many[index], weight[index] * one[0], 1e-12, &(&family, order));
                }
            }
        }
    }
}

#[test]
fn rows_without_weight_are_harmless_at_any_predictor() {
    for (family, size, centre) in catalogue() {
        let y = if family.admits(1.0, size) { 1.0 } else { 0.5 };
        for wild in [-1e6, -700.0, 700.0, 1e6] {
            let eta = vec![Buffer::filled(wild); centre.len()];
            let rows = Rows { y: &[y], size: &[size], weight: &[0.0] };
            let Block { values, first, second, third } = block(&*family, rows, &eta, Order::Full);
            assert!(values[0].is_finite(), "{family:?} {wild}");
            assert!([first, second, third].concat().iter().all(|d| d[0] == 0.0), "{family:?}");
        }
    }
}

/// Outcomes and their probabilities up to `end`: the atoms, and the nodes of a tanh-sinh rule.
fn masses(family: &dyn Family, size: f64, eta: &[f64], end: f64) -> Vec<(f64, f64)> {
    let mut nodes: Vec<(f64, f64)> = Vec::new();
    if !family.admits(0.5, size) {
        nodes.extend((0..400).map(|count| (f64::from(count), 1.0)).filter(|node| node.0 <= end));
    } else {
        let (is_real, end) = (family.admits(-1.0, size), end.min(family.range().1.max(1.0)));
        for t in (-1200..1200).map(|step| f64::from(step) / 200.0) {
            let (x, dx) = (t.sinh().exp(), t.cosh() / 200.0);
            nodes.push(match (is_real, end.is_finite()) {
                (true, true) => (end - x, x * dx),
                (true, false) => (t.sinh().sinh(), t.sinh().cosh() * dx),
                (false, true) => (end * x / (1.0 + x), end * x * dx / (1.0 + x).powi(2)),
                (false, false) => (x, x * dx),
            });
        }
        nodes.extend((family.name() == "tweedie").then_some((0.0, 1.0)));
    }
    nodes.retain(|&(y, _)| family.admits(y, size) && y.abs() < 1e30);
    nodes.iter().map(|&(y, width)| (y, width * row(family, y, size, eta).values[0].exp())).collect()
}

#[test]
fn densities_have_unit_mass_and_the_stated_moments_and_tails() {
    for (family, size, eta) in catalogue() {
        let (all, context) = (masses(&*family, size, &eta, f64::INFINITY), (&family, &eta));
        let [mean, variance] = family.moments(size, &eta);
        for (power, expected) in [(0, 1.0), (1, 0.0), (2, variance)] {
            let moment: f64 = all.iter().map(|(y, mass)| mass * (y - mean).powi(power)).sum();
            assert_near(
                moment / variance.powi(power).sqrt(),
                expected / variance.powi(power).sqrt(),
                1e-8,
                &context,
            );
        }
        for y in [0.3, 1.0, 2.0, 7.0].into_iter().filter(|&y| family.admits(y, size)) {
            let up_to: f64 = masses(&*family, size, &eta, y).iter().map(|node| node.1).sum();
            let is_atom = !family.admits(0.5, size);
            let atom = if is_atom { row(&*family, y, size, &eta).values[0].exp() } else { 0.0 };
            let tails = family.tails(y, size, &eta);
            assert_near(tails[0], up_to - atom, 1e-8, &context);
            assert_near(tails[1], up_to, 1e-8, &context);
        }
    }
}

#[test]
fn draws_have_uniform_tail_probabilities() {
    const DRAWS: usize = 3000;
    let mut random = Random::new(4, 0);
    let rare_and_long = (named("hurdle_negative_binomial").unwrap(), 1.0, vec![-2.0, -6.0, -1.0]);
    let many_amounts = (named("tweedie").unwrap(), 1.0, vec![1.0, -8.0, 0.5]);
    for (family, size, eta) in catalogue().into_iter().chain([rare_and_long, many_amounts]) {
        let mut levels = [0.0; DRAWS].map(|_| {
            let y = family.simulate(size, &eta, &mut random);
            assert!(family.admits(y, size), "{family:?} {y}");
            let [below, up_to] = family.tails(y, size, &eta);
            below + (up_to - below) * random.uniform()
        });
        levels.sort_by(f64::total_cmp);
        // Kolmogorov's statistic exceeds 2.5 with probability 1e-5.
        for (rank, level) in levels.iter().enumerate() {
            let gap = (level - rank as f64 / DRAWS as f64).abs();
            assert!(gap * (DRAWS as f64).sqrt() < 2.5, "{family:?} {eta:?}");
        }
    }
}

#[test]
fn densities_and_their_limits_match_mpmath() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/expected/densities.json");
    let text = std::fs::read_to_string(path).unwrap();
    let cases: Vec<&str> = text.lines().filter(|line| line.starts_with('{')).collect();
    assert!(cases.len() > 100);
    let mut wrong = Vec::new();
    for case in cases {
        let words: Vec<&str> = case.split('"').collect();
        let family = with_link(named(words[3]).unwrap(), words[7].parse().unwrap()).unwrap();
        let numbers: Vec<f64> =
            case.split([' ', ',', '[', ']', '}']).filter_map(|word| word.parse().ok()).collect();
        let slots = family.slots().len();
        let (eta, expected) = numbers[2..].split_at(slots);
        let ours = row(&*family, numbers[0], numbers[1], eta);
        // Near a power of 1, the Tweedie's higher derivatives are small differences of large moments.
        let is_spiky = words[3] == "tweedie" && eta[2] < -4.0;
        let [bend, twist] = if is_spiky { [1e-6, 1e-3] } else { [1e-8, 1e-7] };
        let mut found = vec![(ours.values[0], 1e-9)];
        for a in 0..slots {
            found.push((ours.first[a][0], 1e-9));
            found.push((ours.second[pair(a, a)][0], bend));
            found.push((ours.third[pair(a, a) * slots + a][0], twist));
        }
        assert_eq!(found.len(), expected.len());
        for ((found, tolerance), expected) in found.into_iter().zip(expected) {
            let is_near = (found - expected).abs() < tolerance * (1.0 + expected.abs());
            wrong.extend((!is_near).then(|| format!("{found} is not {expected}: {case}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_negative_binomial_tends_smoothly_to_the_poisson() {
    let eta = 5f64.ln();
    let limit = row(&Poisson, 7.0, 1.0, &[eta]).values[0];
    assert!((limit + 2.259_096).abs() < 1e-6);
    for power in 2..=18 {
        let phi = 10f64.powi(power);
        let ours = row(&NegativeBinomial, 7.0, 1.0, &[eta, phi.ln()]);
        // The first term of the expansion in 1 / phi is ((y - mu)^2 - y) / (2 phi).
        let (leading, rest) = (-1.5 / phi, 20.0 / (phi * phi) + 1e-13);
        assert!((ours.values[0] - limit - leading).abs() < rest, "{phi}");
        assert!((ours.first[1][0] + leading).abs() < rest, "{phi}");
    }
}

#[test]
fn the_tweedie_tends_to_the_gamma() {
    let (ours, limit) =
        (row(&Tweedie, 4.0, 1.0, &[1.0, -0.7, 40.0]), row(&Gamma, 4.0, 1.0, &[1.0, 0.7]));
    assert_near(ours.values[0], limit.values[0], 1e-11, &"value");
    assert_near(ours.first[1][0], -limit.first[1][0], 1e-11, &"phi");
    assert_near(ours.first[2][0], 0.0, 1e-11, &"power");
}

#[test]
fn links_are_checked_and_a_mean_out_of_range_has_no_density() {
    let refusal = with_link(named("poisson").unwrap(), Link::Probit).unwrap_err().to_string();
    assert!(refusal.ends_with("it takes \"log\", \"identity\""), "{refusal}");
    assert!(with_link(named("lognormal").unwrap(), Link::Log).is_err());
    assert!("logti".parse::<Link>().unwrap_err().to_string().contains("\"logit\""));
    for (name, link, eta) in
        [("bernoulli", Link::Log, &[0.0][..]), ("hurdle_poisson", Link::Identity, &[-0.1, 0.0])]
    {
        let family = with_link(named(name).unwrap(), link).unwrap();
        assert_eq!(family.range(), named(name).unwrap().range());
        assert!(row(&*family, 0.0, 1.0, eta).values[0].is_nan());
    }
    for link in LINKS.into_iter().chain([Link::OneToTwo]) {
        let (value, slope) = link.invert(0.4);
        assert_near(link.apply(value), 0.4, 1e-14, &link);
        assert_near(slope, (link.invert(0.400_01).0 - link.invert(0.399_99).0) / 2e-5, 1e-9, &link);
    }
}
