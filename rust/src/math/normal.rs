//! The standard normal distribution.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use super::elementary::polynomial;

/// The probability of a value below `x`, with a small relative error in the lower tail.
pub fn cdf(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

/// The log of [`cdf`], accurate where that underflows and where it rounds to one.
pub fn log_cdf(x: f64) -> f64 {
    if x > 0.0 {
        libm::log1p(-cdf(-x))
    } else if x > -35.0 {
        libm::log(cdf(x))
    } else {
        // The asymptotic series of Mills' ratio, whose next term is below 1e-14 here.
        let series = polynomial(&[1.0, -1.0, 3.0, -15.0, 105.0, -945.0], 1.0 / (x * x));
        -0.5 * x * x + libm::log(series / TAU.sqrt()) - libm::log(-x)
    }
}

/// The inverse of [`cdf`], by Wichura's (1988) algorithm AS 241, which is good to about 1e-16.
/// It is infinite at 0 and 1, and NaN beyond them.
pub fn quantile(probability: f64) -> f64 {
    let ratio = |[above, below]: &[[f64; 8]; 2], x| polynomial(above, x) / polynomial(below, x);
    let offset = probability - 0.5;
    if offset.abs() <= 0.425 {
        return offset * ratio(&CENTRE, 0.180625 - offset * offset);
    }
    let depth = (-libm::log(probability.min(1.0 - probability))).sqrt();
    let size = if depth <= 5.0 {
        ratio(&SHOULDER, depth - 1.6)
    } else if depth.is_finite() {
        ratio(&TAIL, depth - 5.0)
    } else {
        depth
    };
    size.copysign(offset)
}

/// The numerator and denominator of AS 241 for probabilities within 0.425 of a half.
/// The coefficients start with the constant.
const CENTRE: [[f64; 8]; 2] = [
    [
        3.3871328727963665,
        133.14166789178438,
        1971.5909503065513,
        13731.69376550946,
        45921.95393154987,
        67265.7709270087,
        33430.57558358813,
        2509.0809287301227,
    ],
    [
        1.0,
        42.31333070160091,
        687.1870074920579,
        5394.196021424751,
        21213.794301586597,
        39307.89580009271,
        28729.085735721943,
        5226.495278852854,
    ],
];
/// The same for tail probabilities down to `exp(-25)`.
const SHOULDER: [[f64; 8]; 2] = [
    [
        1.4234371107496835,
        4.630337846156546,
        5.769497221460691,
        3.6478483247632045,
        1.2704582524523684,
        0.2417807251774506,
        0.022723844989269184,
        0.0007745450142783414,
    ],
    [
        1.0,
        2.053191626637759,
        1.6763848301838038,
        0.6897673349851,
        0.14810397642748008,
        0.015198666563616457,
        0.0005475938084995345,
        1.0507500716444169e-09,
    ],
];
/// The same for smaller ones.
const TAIL: [[f64; 8]; 2] = [
    [
        6.657904643501103,
        5.463784911164114,
        1.7848265399172913,
        0.29656057182850487,
        0.026532189526576124,
        0.0012426609473880784,
        2.7115555687434876e-05,
        2.0103343992922881e-07,
    ],
    [
        1.0,
        0.599832206555888,
        0.1369298809227358,
        0.014875361290850615,
        0.0007868691311456133,
        1.8463183175100548e-05,
        1.421511758316446e-07,
        2.0442631033899397e-15,
    ],
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_scipy() {
        let logs = [
            (-100000.0, -5000000012.431865),
            (-50.0, -1254.8313611394199),
            (-35.5, -634.6142631550883),
            (-34.5, -599.5857362594725),
            (-8.0, -35.01343715991456),
            (-1.0, -1.8410216450092634),
            (0.3, -0.4814101615884813),
            (9.0, -1.1285884059538324e-19),
        ];
        for (x, expected) in logs {
            assert!((log_cdf(x) / expected - 1.0).abs() < 1e-13, "{x}");
        }
        let quantiles = [
            (1e-300, -37.0470962993612),
            (1e-12, -7.034483825301131),
            (0.0001, -3.7190164854556804),
            (0.06, -1.5547735945968535),
            (0.3, -0.5244005127080409),
            (0.975, 1.959963984540054),
        ];
        for (probability, expected) in quantiles {
            assert!((quantile(probability) / expected - 1.0).abs() < 1e-14, "{probability}");
        }
    }

    #[test]
    fn the_quantile_inverts_the_cdf() {
        for x in (-3700..200).map(|step| f64::from(step) / 100.0) {
            assert!((quantile(cdf(x)) - x).abs() < 1e-14 * x.abs().max(1.0), "{x}");
        }
    }

    #[test]
    fn the_ends_are_limits() {
        let ends = [f64::NEG_INFINITY, f64::INFINITY];
        assert_eq!([0.0, 1.0].map(quantile), ends);
        assert_eq!(ends.map(log_cdf), [f64::NEG_INFINITY, 0.0]);
        assert!([-0.1, 1.1, f64::NAN].map(quantile).iter().all(|x| x.is_nan()));
        assert!(log_cdf(f64::NAN).is_nan());
    }
}
