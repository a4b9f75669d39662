// Diffuses heat over a plate, and trains a small neural network: stencils and matrix products.
#include <Eigen/Core>
#include <cstdio>
#include <cstdlib>

using Eigen::ArrayXXf;
using Eigen::MatrixXf;

static float diffuse(int steps) {
  const int size = 512, inner = size - 2;
  ArrayXXf heat = ArrayXXf::Random(size, size).abs(), next = heat;
  for (int step = 0; step < steps; step++) {
    auto around = [&](int row, int column) { return heat.block(row, column, inner, inner); };
    next.block(1, 1, inner, inner) =
        0.2f * (around(1, 1) + around(0, 1) + around(2, 1) + around(1, 0) + around(1, 2));
    heat.swap(next);
  }
  return heat.mean();
}

static float train(int steps) {
  const int batch = 256, inputs = 128, hidden = 256, outputs = 16;
  MatrixXf samples = MatrixXf::Random(inputs, batch), goal = MatrixXf::Random(outputs, batch);
  MatrixXf first = 0.1f * MatrixXf::Random(hidden, inputs);
  MatrixXf second = 0.1f * MatrixXf::Random(outputs, hidden);
  float loss = 0;
  for (int step = 0; step < steps; step++) {
    MatrixXf active = (first * samples).array().tanh();
    MatrixXf error = second * active - goal;
    MatrixXf blame = (second.transpose() * error).array() * (1 - active.array().square());
    second.noalias() -= 1e-4f * error * active.transpose();
    first.noalias() -= 1e-4f * blame * samples.transpose();
    loss = error.squaredNorm();
  }
  return loss;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    std::fputs("usage: eigen STEPS\n", stderr);
    return 2;
  }
  int steps = std::atoi(argv[1]);
  std::printf("mean heat %.3f\n", diffuse(8 * steps));
  std::printf("loss %.0f\n", train(steps));
}
