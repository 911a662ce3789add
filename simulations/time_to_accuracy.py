"""The whole command's time to the accuracy of Optuna over FedAvg on Flower's Ray engine.

    python simulations/time_to_accuracy.py DATA [adult madelon] [--trials 30]

Both get the same 10 sites, dealt by dirichlet:0.5. The peer starts Ray once, searches with TPE and
median pruning on validation rows, and is tested with its best trial's weights. fednas runs at a
rising --effort, with secure sums on; the first run that is as accurate gives its time.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

from accuracy import CASES, files, measure

from fednas.flower.ray_session import ray_session  # first, as it turns Flower's outside calls off

# isort: split
import numpy as np
import optuna
import pandas as pd
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords, aggregate_metricrecords
from flwr.simulation import run_simulation
from torch import nn

from fednas.data import load_simulation
from fednas.rows import TEST
from fednas.study import Study

SITES, ROUNDS, BATCH = 10, 10, 64
EFFORTS = (0.01, 0.03, 0.1, 0.3, 1)


def encoded(folder, target):
    """Each site's training and validation tensors, and the test's: standardised and one-hot."""
    study = Study(target=target, sites=SITES, partition="dirichlet:0.5")
    simulation = load_simulation(files(folder, "train"), study, test=files(folder, "test")[0])
    sites = simulation.sites
    inputs, targets, folds = (
        np.concatenate([getattr(site, name) for site in sites])
        for name in ("inputs", "targets", "folds")
    )
    owner = np.repeat(range(SITES), list(map(len, sites)))
    categories = [at for at, column in enumerate(simulation.study.columns) if column.categories]
    table = pd.DataFrame(inputs)
    numbers = table.columns.difference(categories)
    known = table.loc[folds != TEST, numbers]
    table[numbers] = ((table[numbers] - known.mean()) / known.std()).fillna(0)
    matrix = pd.get_dummies(table, columns=categories).to_numpy(np.float32)

    def part(rows):
        return torch.tensor(matrix[rows]), torch.tensor(targets[rows])

    own = [[part((owner == at) & rows) for rows in (folds > 0, folds == 0)] for at in range(SITES)]
    return own, part(folds == TEST)


def network(inputs, config):
    widths = [inputs] + [config["width"]] * config["depth"]
    hidden = [
        layer
        for pair in itertools.pairwise(widths)
        for layer in (nn.Linear(*pair), nn.ReLU(), nn.Dropout(config["dropout"]))
    ]
    return nn.Sequential(*hidden, nn.Linear(widths[-1], 2))


def hits(model, inputs, targets):
    with torch.no_grad():
        return int((model.train(False)(inputs).argmax(1) == targets).sum())


def client_app(scratch):
    app = ClientApp()

    @app.train()
    def round_(message, context):
        """Scores the incoming weights and trains them, so that a round is one exchange."""
        rows = np.load(scratch / f"{context.node_config['partition-id']}.npz")
        inputs, targets, *validation = map(torch.tensor, rows.values())
        config = message.content["config"]
        model = network(inputs.shape[1], config)
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        accuracy = hits(model, *validation) / max(len(validation[1]), 1)
        optimiser = torch.optim.Adam(model.train().parameters(), config["rate"])
        for batch in torch.randperm(len(inputs)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
            optimiser.step()
        metrics = MetricRecord({"rows": len(inputs), "accuracy": accuracy})
        content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
        return Message(content, reply_to=message)

    return app


def peer(folder, target, trials, scratch):
    start = time.perf_counter()
    sites, test = encoded(folder, target)
    for at, (training, validation) in enumerate(sites):
        np.savez(scratch / f"{at}.npz", *training, *validation)
    server, scored = ServerApp(), []

    @server.main()
    def search(grid, context):
        while len(nodes := list(grid.get_node_ids())) < SITES:
            time.sleep(0.1)

        def objective(trial):
            config = {
                "depth": trial.suggest_int("depth", 0, 3),
                "width": trial.suggest_int("width", 16, 256, log=True),
                "dropout": trial.suggest_float("dropout", 0, 0.5),
                "rate": trial.suggest_float("rate", 1e-4, 3e-2, log=True),
            }
            arrays = ArrayRecord(network(test[0].shape[1], config).state_dict())
            for step in range(ROUNDS + 1):
                content = RecordDict({"arrays": arrays, "config": ConfigRecord(config)})
                sent = [Message(content, node, "train") for node in nodes]
                replies = [reply.content for reply in grid.send_and_receive(sent)]
                accuracy = aggregate_metricrecords(replies, "rows")["accuracy"]
                scored.append((accuracy, config, arrays))
                arrays = aggregate_arrayrecords(replies, "rows")
                trial.report(accuracy, step)
                if trial.should_prune():
                    raise optuna.TrialPruned
            return accuracy

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.MedianPruner(5, 2)
        study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        study.optimize(objective, trials)

    with ray_session():
        resources = {"client_resources": {"num_cpus": 1}}
        run_simulation(server, client_app(scratch), SITES, backend_config=resources)
    _, config, arrays = max(scored, key=lambda entry: entry[0])
    best = network(test[0].shape[1], config)
    best.load_state_dict(arrays.to_torch_state_dict())
    return hits(best, *test) / len(test[1]), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=["adult", "madelon"])
    parser.add_argument("--trials", type=int, default=30)
    options = parser.parse_intermixed_args()
    for name in options.tables:
        case, folder = CASES[name], options.data / name
        with tempfile.TemporaryDirectory() as scratch:
            goal, seconds = peer(folder, case.target, options.trials, Path(scratch))
            print(f"{name}: the peer reaches {goal:.4f} in {seconds:.0f} s", flush=True)
            for effort in EFFORTS:
                ours = measure(case, folder, Path(scratch, f"run{effort}"), [f"--effort={effort}"])
                print(f"  effort {effort}: {ours['score']:.4f} in {ours['seconds']:.1f} s")
                if ours["score"] >= goal:
                    print(f"  {seconds / ours['seconds']:.1f}x sooner", flush=True)
                    break


if __name__ == "__main__":
    main()
