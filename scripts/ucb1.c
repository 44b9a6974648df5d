/* UCB1 on Bernoulli arms with means from 0.1 to 0.9, as a yardstick.
   Usage: ucb1 ARMS HORIZON SEEDS. Prints steps per CPU-second and the mean reward of a run. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MOST_ARMS 64

/* SplitMix64 (Steele, Lea and Flood 2014), as a number in [0, 1). */
static float uniform(uint64_t *state) {
  uint64_t z = *state += 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return (z >> 40) * 0x1p-24f;
}

static long reward_of_run(int arms, long horizon, uint64_t random) {
  float pulls[MOST_ARMS] = {0}, paid[MOST_ARMS] = {0}, index[MOST_ARMS];
  long reward = 0;
  for (long t = 0; t < horizon; t++) {
    int best = t < arms ? t : 0;
    if (t >= arms) {
      float confidence = 2 * logf(t);
      for (int arm = 0; arm < arms; arm++) index[arm] = paid[arm] / pulls[arm] + sqrtf(confidence / pulls[arm]);
      for (int arm = 1; arm < arms; arm++) best = index[arm] > index[best] ? arm : best;
    }
    int pays = uniform(&random) < 0.1f + 0.8f * best / (arms - 1);
    pulls[best] += 1;
    paid[best] += pays;
    reward += pays;
  }
  return reward;
}

int main(int count, char **arguments) {
  if (count != 4 || atoi(arguments[1]) < 2 || atoi(arguments[1]) > MOST_ARMS) {
    fprintf(stderr, "usage: ucb1 ARMS HORIZON SEEDS, with 2 to %d arms\n", MOST_ARMS);
    return 2;
  }
  int arms = atoi(arguments[1]), seeds = atoi(arguments[3]);
  long horizon = atof(arguments[2]);
  double reward = 0;
  clock_t began = clock();
  for (int seed = 0; seed < seeds; seed++) reward += reward_of_run(arms, horizon, seed);
  printf("%.0f %.0f\n", (double)horizon * seeds * CLOCKS_PER_SEC / (clock() - began), reward / seeds);
}
