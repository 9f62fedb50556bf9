"""For `torchrun`: the last batch of one rank is short, so that rank alone recompiles while the others wait."""

import torch
import torch.distributed as dist


@torch.compile(backend="aot_eager")
def loss_of(model, batch):
    return model(batch).square().mean()


dist.init_process_group("gloo")
model = torch.nn.Linear(8, 1)
for batch in torch.randn(8 - dist.get_rank(), 8).split(4):
    loss = loss_of(model, batch.clone()).detach()
    dist.all_reduce(loss)
dist.destroy_process_group()
