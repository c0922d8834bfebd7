// Every benchmark's model under robbins' default priors. benches/design.py supplies the data, with
// an outcome on an identity link standardised, so that every prior has a unit scale.
data {
  // Gaussian, Bernoulli, Poisson, negative binomial, Student-t, zero-inflated negative binomial
  int<lower=1, upper=6> family;
  int<lower=0, upper=1> centred;
  int rows, columns;
  int<lower=1, upper=2> outcomes;
  array[family == 1 || family == 5 ? outcomes : 0] vector[rows] measured;
  array[family == 1 || family == 5 ? 0 : rows] int counted;
  matrix[rows, columns] white;
  real centre;

  // The slots after the location. The first `varying` of them have one covariate each.
  int others, varying;
  array[varying] vector[rows] covariate;
  // The last `shapes` have normal priors, given as mean and SD. The rest are log sigma.
  int shapes;
  array[shapes, 2] real shape_prior;

  // A term is a run of effects with one SD. The first `grouped` have one effect a level, and any
  // other has one for each column of `splines`. The first `anchored` vary about their outcome's
  // reference. With `paired`, the second is correlated with the first.
  int terms, grouped, anchored, basis;
  int<lower=0, upper=1> paired;
  array[terms] int first, last;
  array[grouped, rows] int group;
  array[paired && outcomes == 1] vector[rows] slope_column;
  matrix[rows, basis] splines;

  // Each b or W coefficient multiplies one scaled column and one power of the scaled group effect.
  int modulations;
  array[modulations] vector[rows] modulated;
  array[modulations] int powers;
}
transformed data {
  int zero_count = 0;
  for (count in counted) {
    zero_count += count == 0;
  }
  array[size(counted)] int ascending = sort_indices_asc(counted);
  array[zero_count] int zeros = ascending[1 : zero_count];
  array[size(counted) - zero_count] int positives = ascending[zero_count + 1 : size(counted)];
  array[size(positives)] int positive_counts = counted[positives];
  matrix[zero_count, columns] white_zeros = white[zeros];
  matrix[size(positives), columns] white_positives = white[positives];
  matrix[rows, outcomes == 2 ? columns + 1 : 0] white_and_first;
  if (outcomes == 2) {
    white_and_first = append_col(white, measured[1]);
  }
}
parameters {
  array[outcomes] real theta_ref;
  array[outcomes] vector[columns] additive;
  array[others] real other_ref;
  array[varying] real other_slope;
  array[terms] real<lower=0> tau;
  // Of the paired terms, then of the residuals.
  array[paired + outcomes - 1] real<lower=-1, upper=1> cor;
  vector[last[terms]] effect;
  vector[modulations] modulation;
}
model {
  theta_ref ~ student_t(3, centre, 2.5);
  for (outcome in 1 : outcomes) {
    additive[outcome] ~ normal(0, 2.5);
  }
  other_slope ~ normal(0, 2.5);
  tau ~ student_t(3, 0, 1);
  modulation ~ std_normal();
  for (each in cor) {
    target += log1m(square(each)); // LKJ(2)
  }
  for (slot in 1 : others - shapes) {
    target += student_t_lupdf(exp(other_ref[slot]) | 3, 0, 1) + other_ref[slot];
  }
  for (shape in 1 : shapes) {
    other_ref[others - shapes + shape] ~ normal(shape_prior[shape, 1], shape_prior[shape, 2]);
  }

  vector[last[terms]] value = effect;
  for (term in 1 : terms) {
    vector[last[term] - first[term] + 1] given = effect[first[term] : last[term]];
    real middle = term <= anchored ? theta_ref[term] : 0;
    if (paired && term == 2) {
      vector[last[1]] expected = middle
                                 + cor[1] * tau[2] / tau[1] * (value[1 : last[1]] - theta_ref[1]);
      real spread = tau[2] * sqrt(1 - square(cor[1]));
      if (centred) {
        given ~ normal(expected, spread);
      } else {
        value[first[2] : last[2]] = expected + spread * given;
      }
    } else if (centred) {
      given ~ normal(middle, tau[term]);
    } else {
      value[first[term] : last[term]] = middle + tau[term] * given;
    }
  }
  if (!centred) {
    effect ~ std_normal();
  }

  vector[rows] level = grouped ? value[group[1]] : rep_vector(theta_ref[1], rows);
  for (term in 1 : modulations) {
    level += modulation[term] * modulated[term] .* pow(value[group[1]] - centre, powers[term]);
  }
  for (term in outcomes + 1 : grouped) {
    if (paired && term == 2) {
      level += slope_column[1] .* value[group[2]];
    } else {
      level += value[group[term]];
    }
  }
  if (basis) {
    level += splines * value[first[terms] : last[terms]];
  }
  array[varying] vector[rows] other;
  for (slot in 1 : varying) {
    other[slot] = other_ref[slot] + other_slope[slot] * covariate[slot];
  }

  if (family == 1 && varying) {
    measured[1] ~ normal_id_glm(white, level, additive[1], exp(other[1]));
  } else if (family == 1) {
    measured[1] ~ normal_id_glm(white, level, additive[1], exp(other_ref[1]));
  } else if (family == 2) {
    counted ~ bernoulli_logit_glm(white, level, additive[1]);
  } else if (family == 3) {
    counted ~ poisson_log_glm(white, level, additive[1]);
  } else if (family == 4) {
    counted ~ neg_binomial_2_log_glm(white, level, additive[1], exp(other_ref[1]));
  } else if (family == 5) {
    measured[1] ~ student_t(exp(other_ref[2]), level + white * additive[1], exp(other[1]));
  } else {
    vector[zero_count] log_phi = other[1][zeros];
    vector[zero_count] log_odds = other[2][zeros];
    vector[zero_count] surprise = exp(log_phi)
                                  .* log1p_exp(level[zeros] + white_zeros * additive[1] - log_phi);
    target += sum(log_odds) + sum(log1p_exp(-surprise - log_odds)) - sum(log1p_exp(other[2]));
    positive_counts ~ neg_binomial_2_log(level[positives] + white_positives * additive[1],
                                         exp(other[1][positives]));
  }
  // The second outcome given the first is a regression too, which is cheaper than multi_normal.
  if (outcomes == 2) {
    real residual_cor = cor[paired + 1];
    real lean = residual_cor * exp(other_ref[2] - other_ref[1]);
    vector[last[1]] anchors = value[first[2] : last[2]] - lean * value[1 : last[1]];
    measured[2] ~ normal_id_glm(white_and_first, anchors[group[1]],
                                append_row(additive[2] - lean * additive[1], lean),
                                exp(other_ref[2]) * sqrt(1 - square(residual_cor)));
  }
}
