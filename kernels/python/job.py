"""A rank of a small data-parallel job on one GPU. Usage, under torchrun: job.py [FAILING_RANK]"""

import sys

import torch
import torch.distributed as dist


def main() -> None:
    # NCCL refuses two ranks on one GPU.
    dist.init_process_group("gloo")
    fails = sys.argv[1:] == [str(dist.get_rank())]
    table = torch.nn.Embedding(1000, 64).cuda()
    for step in range(10):
        tokens = torch.randint(1000, (256,))
        if fails and step == 6:
            tokens[77] = 5000
        vectors = table(tokens.cuda())  # line: launch
        total = vectors.detach().sum().cpu()
        dist.all_reduce(total)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
