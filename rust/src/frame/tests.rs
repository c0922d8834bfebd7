use super::*;

fn all(frame: &Frame<'_>) -> Vec<u32> {
    (0..frame.rows() as u32).collect()
}

fn single<'a>(column: impl Into<Column<'a>>) -> Frame<'a> {
    Frame::new().with("g", column).unwrap()
}

fn learn<'a>(column: impl Into<Column<'a>>) -> (Levels, Vec<u32>) {
    let frame = single(column);
    Levels::learn(&frame, "g", &all(&frame)).unwrap()
}

fn spelt(levels: &Levels) -> Vec<String> {
    levels.labels().iter().map(Label::to_string).collect()
}

#[test]
fn a_matrix_column_is_read_in_place() {
    let matrix = [1.0, 10.0, 2.0, f64::NAN, 3.0, 30.0];
    let first = Numbers::strided(&matrix, 0, 2, 3).unwrap();
    assert_eq!((first.len(), first.gather(&[2, 0])), (3, vec![3.0, 1.0]));
    assert!(first.get(3).is_nan());
    assert_eq!(single(first).complete_rows(&["g"]).unwrap(), [0, 1, 2]);
    let second = Numbers::strided(&matrix, 1, 2, 3).unwrap();
    assert_eq!(single(second).complete_rows(&["g"]).unwrap(), [0, 2]);
    for (first, stride, len) in [(0, 2, 4), (0, 0, 2), (1, usize::MAX, 3)] {
        assert!(Numbers::strided(&matrix, first, stride, len).is_err());
    }
}

#[test]
fn a_frame_checks_lengths_and_names() {
    assert!(single(vec![1.0]).with("h", vec![1.0, 2.0]).is_err());
    assert!(single(vec![1.0]).with("g", vec![1.0]).is_err());
    assert!(Factor::new(vec![0, 1], vec!["a".into()]).is_err());
    assert!(Factor::new(vec![0, 1], vec![Label::Int(1), Label::Float(1.0)]).is_err());
    let frame = single(vec![1.0]).with_other_names(["weight"]);
    let message = frame.column("wieght").unwrap_err().to_string();
    assert!(message.contains("did you mean \"weight\""), "{message}");
}

#[test]
fn one_mask_covers_every_kind_of_missing_value() {
    let frame = single(vec![f64::NAN, 1.0, 1.0, 1.0])
        .with("count", vec![1, Column::MISSING_INTEGER, 1, 1])
        .and_then(|frame| frame.with("text", Factor::new(vec![0, 0, -1, 0], vec!["a".into()])?))
        .unwrap();
    assert_eq!(frame.complete_rows(&["g", "count", "text"]).unwrap(), [3]);
    for name in ["g", "count", "text"] {
        let message = Levels::learn(&frame, name, &all(&frame)).unwrap_err().to_string();
        assert!(message.contains("no value in 1 row"), "{message}");
        assert!(Levels::learn(&frame, name, &[4]).is_err() && frame.numbers(name, &[4]).is_err());
    }
}

#[test]
fn numbers_are_finite_and_never_text() {
    assert_eq!(single(&[true, false][..]).numbers("g", &[1, 0]).unwrap(), [0.0, 1.0]);
    let infinite = single(vec![f64::INFINITY, 1.0, f64::NEG_INFINITY]).numbers("g", &[2, 1, 0]);
    assert!(infinite.unwrap_err().to_string().ends_with("2 rows (at positions 0, 2)"));
    let text = single(&["1", "n/a", "2"][..]).numbers("g", &[0, 1, 2]);
    assert!(text.unwrap_err().to_string().ends_with(r#"holds text: "n/a", "1", "2""#));
}

#[test]
fn levels_follow_the_order_of_their_type() {
    let large = (1 << 53) + 1;
    let declared = Factor::categorical(vec![2, 0, 2], vec!["z".into(), "y".into(), "x".into()]);
    let cases: [(Column<'_>, &[&str], &[u32]); 6] = [
        (vec![10_i64, -2, 10].into(), &["-2", "10"], &[1, 0, 1]),
        (
            vec![large, large - 1, 0].into(),
            &["0", "9007199254740992", "9007199254740993"],
            &[2, 1, 0],
        ),
        (
            vec![i64::MAX, -i64::MAX].into(),
            &["-9223372036854775807", "9223372036854775807"],
            &[1, 0],
        ),
        (vec![2.5, -0.0, 0.0, -1e-7].into(), &["-1e-07", "0.0", "2.5"], &[2, 1, 1, 0]),
        (["b", "B", "a"][..].into(), &["B", "a", "b"], &[2, 0, 1]),
        (declared.unwrap().into(), &["z", "x"], &[1, 0, 1]),
    ];
    for (column, labels, codes) in cases {
        let (levels, found) = learn(column);
        assert_eq!(spelt(&levels), labels);
        assert_eq!(found, codes);
    }
    assert!(learn(Vec::<i64>::new()).0.labels().is_empty());
}

#[test]
fn a_float_finds_its_integer_but_text_does_not() {
    let (levels, _) = learn(vec![1_i64, 2, 10]);
    let found = levels.find(&single(vec![10.0, 3.0, 1.5]), "g", &[0, 1, 2]).unwrap();
    assert_eq!(found, [Some(2), None, None]);
    let message = levels.find(&single(&["10"][..]), "g", &[0]).unwrap_err().to_string();
    assert!(message.contains("held numbers") && message.contains("holds text"), "{message}");
}

#[test]
fn lookalike_labels_are_kept_apart_and_shown() {
    let (levels, _) = learn(&["Ohio", "ohio", "Ohio ", "Utah"][..]);
    assert_eq!(levels.labels().len(), 4);
    assert!(levels.warnings()[0].ends_with(r#""Ohio", "Ohio ", "ohio""#));
    assert!(learn(&["Ohio", "Utah"][..]).0.warnings().is_empty());
}
