// The method for several unknowns, and for a fit: a trust region around a response surface.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "rmcore/solve/report.hpp"
#include "rmcore/solve/stage.hpp"
#include "rmcore/solve/system/design.hpp"
#include "rmcore/solve/system/inference.hpp"
#include "rmcore/solve/system/restarts.hpp"
#include "rmcore/solve/system/search.hpp"

namespace rmcore::detail::system {

class Method {
 public:
  explicit Method(const SolveProblem& problem) : frame_(problem, problem.start) {}

  /// A fit learns the covariance of its statistics from single runs.
  [[nodiscard]] static std::size_t cells_open(const SolveProblem& problem) {
    return problem.fit ? 0 : 1;
  }

  /// `now` gets the estimate if it is `watched`, or if it may be final.
  [[nodiscard]] Stage next_stage(const Study& study, SolveReport& now, bool watched) {
    const SolveProblem& problem = study.problem;
    now.last = frame_.centre;
    if (study.data.size() == 0) return remember(axial(study, 0, 1));
    if (adopt_foreign_points(study)) search_.trial.clear();
    if (restarts_.scattering()) {
      frame_ = Frame(problem, restarts_.choose(study));
      search_ = {};
      return remember(axial(study, 0, 1));
    }
    if (!search_.trial.empty()) return remember(after_trial(study));

    const Surface surface(study, frame_);
    if (!surface.found()) return remember(leave_infinities(study));
    now.noiseless = study.exact;
    if (watched || now.noiseless) infer(study, frame_, surface, stalled(), now);
    final_ = now.final = now.final || (study.exact && long_run(study));
    return remember(after_axial(study, surface, now));
  }

  [[nodiscard]] SolveReport estimate(const Study& study) const {
    SolveReport report(frame_.size(), study.problem.target.size());
    report.last = frame_.centre;
    if (study.data.size() == 0) return report;
    report.noiseless = study.exact;
    Frame frame = restarts_.best_or(frame_);
    const Surface surface = centred_surface(study, frame);
    if (surface.found()) {
      infer(study, frame, surface, stalled() || long_run(study), report);
      report.final = report.final || (study.exact && long_run(study));
    } else if (surface.infinite_centre) {
      report.status = Status::non_finite;
    }
    return report;
  }

  [[nodiscard]] MeanAt mean_at(const Study& study, Values x) const {
    MeanAt result(study.problem.target.size());
    Frame frame = restarts_.best_or(frame_);
    const Surface surface = centred_surface(study, frame);
    const std::vector<Transform> around = frame.transforms(study.problem);
    Vector offsets(x.size());
    for (std::size_t j = 0; j < x.size(); ++j) offsets[j] = around[j].offset(x[j]);
    const Vector z = offsets * inverse(frame.axes);
    if (!surface.found() || !(dot(z, z) < 2)) return result;
    const double critical = student_critical(normal_critical(study.confidence), surface.freedom);
    result.mean = surface.mean_at(z);
    add_scaled(result.mean, 1, study.problem.target);
    for (std::size_t j = 0; j < result.mean.size(); ++j) {
      const double half = critical * std::sqrt(surface.variance_at(z) * surface.noise(j, j));
      result.low[j] = result.mean[j] - half;
      result.high[j] = result.mean[j] + half;
    }
    return result;
  }

  void archive(auto& field) {
    field(frame_, search_, restarts_, asked_, stalls_, distance_, arrival_, final_);
  }

  [[nodiscard]] bool valid(const SolveProblem& problem) const {
    const std::size_t d = problem.start.size(), m = problem.target.size();
    return arrival_ >= 0 && frame_.valid(d) && search_.valid(d, m) && restarts_.valid(d, m) &&
           (asked_.size == 0 || asked_.valid(problem));
  }

 private:
  static constexpr double local_step = 1.5;  // in axes: the longest that needs no trial

  [[nodiscard]] bool stalled() const { return stalls_ >= 4.0; }

  // A search that has not arrived by now is no longer short of runs.
  [[nodiscard]] static bool long_run(const Study& study) {
    return study.data.total() > 1000 * static_cast<double>(study.problem.start.size());
  }

  Stage remember(Stage stage) { return asked_ = std::move(stage); }

  // Refits where the goal seems to be, as long as that is among the data.
  [[nodiscard]] static Surface centred_surface(const Study& study, Frame& frame) {
    Surface surface(study, frame);
    for (int pass = 0; pass < 3 && surface.found(); ++pass) {
      const LinearModel model(Cholesky(distance_covariance(study.problem, surface)), surface.slopes,
                              surface.level);
      const Step step =
          GaussNewton(study.problem, frame, model, Matrix(frame.size(), frame.size())).step();
      if (!(step.length > 0.3 && step.length < 1.5) || Response(surface, 2).unseen.rows > 0) break;
      frame.centre = frame.point(study.problem, step.offsets);
      surface = Surface(study, frame);
    }
    return surface;
  }

  // If most of the last stage was at points of the caller's own, or was made by another revision,
  // the frame becomes their mean and spread.
  bool adopt_foreign_points(const Study& study) {
    const Observations& data = study.data;
    const std::size_t d = frame_.size();
    const double wanted = static_cast<double>(4 * d + 4);
    std::size_t first = data.latest_stage();
    const bool rebuilt = asked_.size == 0;
    double foreign = 0;
    for (std::size_t cell = first; cell < data.size(); ++cell)
      foreign += rebuilt || !asked_.holds(data.x(cell)) ? data.count(cell) : 0;
    if (!rebuilt && foreign < std::max(wanted, 2 * static_cast<double>(asked_.size))) return false;
    if (rebuilt) first = std::min(first, data.size() - std::min(data.size(), 2 * d + 2));

    Vector mean(d);
    double total = 0;
    for (std::size_t cell = first; cell < data.size(); ++cell) {
      total += data.count(cell);
      for (std::size_t j = 0; j < d; ++j)
        mean[j] += (data.x(cell)[j] - mean[j]) * data.count(cell) / total;
    }
    frame_ = Frame(study.problem, mean);
    const Matrix to_axes = inverse(frame_.axes);
    Matrix spread(d, d);
    for (std::size_t cell = first; cell < data.size(); ++cell) {
      Vector offsets(data.x(cell).begin(), data.x(cell).end());
      add_scaled(offsets, -1, mean);
      const Vector z = offsets * to_axes;
      spread.add_outer(static_cast<double>(d) / static_cast<double>(data.size() - first), z, z);
    }
    const Spectrum spectrum(spread);
    const double least = std::ranges::max(spectrum.values) * 1e-10;
    const auto root = [&](double variance) { return variance > least ? std::sqrt(variance) : 1; };
    frame_.axes = spectrum.map(root) * frame_.axes;
    frame_.condition(study);
    return true;
  }

  // Stages grow with the runs since the last long step, and more slowly with those before it.
  [[nodiscard]] Stage axial(const Study& study, double nearby, double faintness) const {
    const double runs = study.data.total();
    // Without noise one run a point says all, until only the floor on evaluations is left to meet.
    if (study.exact && !final_) return axial_stage(study.problem, frame_, study.batch, 1);
    const double size = std::max({(runs - arrival_) * (study.stopping ? 0.125 : 0.25), runs / 16,
                                  std::min(study.budget, 1e4) / 160.0, study.batch});
    const double share = AxialPlan(study.problem, horizon(study, nearby)).share;
    return axial_stage(study.problem, frame_, size,
                       std::max(std::min(share * faintness, 0.7), share));
  }

  // The runs near the goal that the design looks ahead to.
  [[nodiscard]] static double horizon(const Study& study, double nearby) {
    return std::max(
        1.5 * nearby,
        std::min(study.budget / 3, 200.0 * static_cast<double>(study.problem.start.size())));
  }

  Stage after_axial(const Study& study, const Surface& surface, SolveReport& now) {
    const SolveProblem& problem = study.problem;
    const Matrix covariance = distance_covariance(problem, surface);
    Search efficient = search_;
    efficient.begin(problem, frame_, surface, Distance(covariance));
    Step step = efficient.step(problem, frame_);
    search_ = efficient;
    // Where most of the distance cannot be removed, the slopes' errors alone make for long steps.
    const bool minimum =
        problem.fit && !step.cut && step.gain < 0.25 * efficient.squared_distance();
    const bool weights_known = !problem.observed_cov.empty() ||
                               surface.freedom >= static_cast<double>(surface.level.size());
    if ((step.length > local_step && !(minimum && study.exact)) || !weights_known) {
      search_.begin(problem, frame_, surface, Distance(problem, frame_, surface));
      const Step robust = search_.step(problem, frame_);
      const bool helps = robust.gain > 0.2 * search_.squared_distance() || robust.cut;
      if (helps || !weights_known) {
        step = robust;
      } else {
        search_ = efficient;
      }
    }
    const Response response(surface, 2);
    const Vector level = surface.noise_factor.whitened(surface.level);
    // A step that the noise would not let a trial judge stays within the frame.
    const bool arrived = step.length <= local_step ||
                         (minimum && !study.exact && step.gain < 0.25 * search_.squared_distance());
    const bool travelling =
        !arrived && (study.exact || search_.runs_to_judge(step) < 2.0 * most_trial_runs(study));
    const double distance = dot(level, level), chance = static_cast<double>(level.size()) *
                                                        surface.variance_at(Vector(frame_.size()));
    const bool away = problem.fit ? !arrived : distance > 5 * chance;
    stalls_ = away && distance > 0.7 * distance_ ? stalls_ + 1 : 0;
    if (stalls_ == 0) distance_ = distance;
    if (!travelling && step.length > local_step) {
      for (double& offset : step.offsets) offset *= local_step / step.length;
    }

    const bool level_ground = arrived && step.gain < 0.2 * search_.squared_distance();
    if (problem.fit && !now.noiseless && (level_ground || stalled()) &&
        restarts_.consider(study, frame_, surface, step, stalled())) {
      now.evaluations_needed = surface.runs;
      arrival_ = study.data.total();
      stalls_ = 0;
      distance_ = infinity<>;
      search_ = {};
      return restarts_.scattering() ? restarts_.scatter(study, frame_) : axial(study, 0, 1);
    }

    // On the way, the slopes must hold over a long step, so they are measured more precisely.
    const AxialPlan plan(problem, horizon(study, surface.runs));
    const double wanted = std::max(
        plan.response, travelling ? std::min(0.1 * std::sqrt(dot(level, level)), 30.0) : 0);
    const Vector goal = frame_.point(problem, step.offsets);
    const double runs = travelling ? search_.propose(problem, frame_, step) : 0;
    if (saturated(study, surface)) {
      for (double& value : frame_.axes.values) value *= 0.45;
      arrival_ = study.data.total();
    } else {
      reshape(study, frame_, surface, wanted, study.exact ? 0.05 : 0.25);
    }
    if (!travelling) frame_.centre = goal;
    frame_.condition(study);
    if (travelling) return trial_stage(study, runs);
    const double expected = 4.3;
    return axial(study, surface.runs, square(expected / std::max(response.weakest, 0.1)));
  }

  [[nodiscard]] static double most_trial_runs(const Study& study) {
    return std::max({study.data.total() / 16, std::min(study.budget, 1e4) / 300, 2.0});
  }

  [[nodiscard]] Stage trial_stage(const Study& study, double runs) const {
    Stage stage;
    stage.add_leg(search_.trial, 1);
    stage.size = static_cast<std::uint64_t>(
        study.exact ? 1 : std::max(std::ceil(std::min(most_trial_runs(study), runs)), 1.0));
    return stage;
  }

  Stage after_trial(const Study& study) {
    const SolveProblem& problem = study.problem;
    const Observations& data = study.data;
    Vector level(problem.target.size());
    double runs = 0;
    // A caller may have rounded the point, so the whole stage stands for it.
    for (std::size_t cell = data.latest_stage(); cell < data.size(); ++cell) {
      runs += data.count(cell);
      for (std::size_t j = 0; j < level.size(); ++j) {
        level[j] += (data.mean(cell)[j] - problem.target[j] - level[j]) * data.count(cell) / runs;
      }
    }
    const Search::Outcome outcome = search_.judge(problem, frame_, level);
    if ((outcome == Search::Outcome::gained || search_.moved()) && search_.progress() < 0.6) {
      arrival_ = data.total();
      stalls_ = std::min(stalls_, 1.0);
    }
    frame_.condition(study);
    if (outcome == Search::Outcome::go_on) {
      const Step step = search_.step(problem, frame_);
      if (step.length > 1 && search_.runs_to_judge(step) < most_trial_runs(study))
        return trial_stage(study, search_.propose(problem, frame_, step));
      if (step.length <= 1) frame_.centre = frame_.point(problem, step.offsets);
    }
    return axial(study, 0, 1);
  }

  // With too few finite cells for a surface: go to the latest of them, or else look wider.
  Stage leave_infinities(const Study& study) {
    const Observations& data = study.data;
    std::size_t cell = data.size();
    while (cell > 0 && !data.finite(cell - 1)) --cell;
    if (cell > 0)
      frame_.centre =
          Frame(study.problem, {data.x(cell - 1).begin(), data.x(cell - 1).end()}).centre;
    for (double& value : frame_.axes.values) value *= cell > 0 ? 0.3 : 2;
    frame_.condition(study);
    return axial(study, 0, 1);
  }

  Frame frame_;
  Search search_;
  Restarts restarts_;
  Stage asked_{0};     // of no size until a stage has been asked for
  double stalls_ = 0;  // steps in a row that gained nothing
  double distance_ = infinity<>;
  bool final_ = false;
  double arrival_ = 0;  // the runs up to the last long step
};

}  // namespace rmcore::detail::system
