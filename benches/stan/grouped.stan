// One grouping factor under robbins' default priors. benches/design.py supplies the data.
data {
  int<lower=1, upper=4> family; // Gaussian, Bernoulli, Poisson, negative binomial
  int<lower=0, upper=1> centred;
  int rows, columns, groups, modulations;
  vector[family == 1 ? rows : 0] measured;
  array[family == 1 ? 0 : rows] int counted;
  matrix[rows, columns] white;
  array[rows] int<lower=1, upper=groups> group;
  // Each b or W coefficient multiplies one scaled column and one power of the scaled group effect.
  array[modulations] vector[rows] modulated;
  array[modulations] int powers;
  real centre, scale;
}
parameters {
  real theta_ref;
  real<lower=0> tau;
  vector[groups] effect;
  vector[columns] additive;
  vector[modulations] modulation;
  array[family == 1] real<lower=0> sigma;
  array[family == 4] real log_phi;
}
model {
  vector[groups] theta = centred ? effect : theta_ref + tau * effect;
  vector[rows] level = theta[group];
  for (term in 1 : modulations) {
    level += scale * modulation[term] * modulated[term]
             .* pow((theta[group] - centre) / scale, powers[term]);
  }

  theta_ref ~ student_t(3, centre, 2.5 * scale);
  tau ~ student_t(3, 0, scale);
  additive ~ normal(0, 2.5 * scale);
  modulation ~ std_normal();
  sigma ~ student_t(3, 0, scale);
  log_phi ~ normal(1, 2.5);
  if (centred) {
    effect ~ normal(theta_ref, tau);
  } else {
    effect ~ std_normal();
  }

  if (family == 1) {
    measured ~ normal_id_glm(white, level, additive, sigma[1]);
  } else if (family == 2) {
    counted ~ bernoulli_logit_glm(white, level, additive);
  } else if (family == 3) {
    counted ~ poisson_log_glm(white, level, additive);
  } else {
    counted ~ neg_binomial_2_log_glm(white, level, additive, exp(log_phi[1]));
  }
}
